"""The search for a short sum of rules."""
