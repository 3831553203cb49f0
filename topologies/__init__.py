"""Mininet topologies, and the isolated lab that runs them."""
