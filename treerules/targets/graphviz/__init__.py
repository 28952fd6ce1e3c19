"""RuleSet to a picture."""
