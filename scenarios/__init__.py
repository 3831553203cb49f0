"""Traffic, replay, scenarios and benchmarks."""
