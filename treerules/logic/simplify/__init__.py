"""Shorter rules that decide alike on every possible row."""
