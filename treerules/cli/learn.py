"""The commands that learn from a table."""


def fit() -> None:
    """Learn rules from a table."""


COMMANDS = [fit]
