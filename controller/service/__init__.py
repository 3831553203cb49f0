"""What operators see of the controller: its API, dashboard, history, logs and metrics."""
