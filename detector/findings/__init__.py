"""From verdicts and counters to findings: what is an attack, whose, and how far it gets."""
