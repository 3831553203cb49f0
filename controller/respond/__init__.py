"""From findings to rules: a plan for each, and a ledger of what became of it."""
