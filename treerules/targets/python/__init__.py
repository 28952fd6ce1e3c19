"""RuleSet to a standalone Python module."""
