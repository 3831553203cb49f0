"""Captures, flows, images and inference."""
