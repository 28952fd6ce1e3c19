"""The rule language: its grammar, parser and error messages."""
