"""The story that `floodwall demo` tells, in the lab or on the simulated switch."""
