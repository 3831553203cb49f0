"""Mininet topologies and the isolated lab."""
