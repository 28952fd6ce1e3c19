"""The public names. This is the only package that turns a foreign model or a path into a RuleSet."""
