"""What a model is: its schema, expressions, conditions, rules and trees, and typed columns."""
