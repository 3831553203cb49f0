"""Traffic for tests, scenarios and recordings. It runs only inside the lab."""
