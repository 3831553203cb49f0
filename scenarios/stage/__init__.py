"""Run traffic against the live controller, and judge and report what happened."""
