"""Whether a busy target suffers, and from whom. Harm is measured, not learnt."""
