"""RuleSet to SQL. One generator serves every engine; `dialects.py` holds all that differs."""
