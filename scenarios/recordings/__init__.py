"""Training captures, recorded in the lab: `python -m scenarios.recordings FOLDER`."""
