"""The search for one short first-match list."""
