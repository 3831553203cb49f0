"""From verdicts to incidents and rules, within the safety rules of docs/policy.md."""
