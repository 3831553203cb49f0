"""What `floodwall scan` makes of a capture: its result, its flows and its report."""
