"""RuleSet to SQL. One generator serves every engine; a `Dialect` holds all that differs."""
