"""Reasoning about all possible rows at once."""
