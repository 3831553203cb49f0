"""`floodwall evaluate`: labelled captures through the engine, the policy and a simulated switch."""
