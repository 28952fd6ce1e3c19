"""RuleSet to a rule file."""
