"""Mininet, a private Open vSwitch and a controller, in namespaces of their own."""
