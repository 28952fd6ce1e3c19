"""Plumbing that knows nothing of rules."""
