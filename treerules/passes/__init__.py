"""Functions from RuleSet to RuleSet."""
