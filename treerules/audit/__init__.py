"""Questions a reviewer asks of a rule file."""
