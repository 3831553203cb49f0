"""The OpenFlow controller, its policy and the simulated switch."""
