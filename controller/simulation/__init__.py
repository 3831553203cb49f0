"""A switch without a network, and the runner that plays captures through it."""
