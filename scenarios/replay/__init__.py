"""Replay captures and Bot-IoT records through the lab."""
