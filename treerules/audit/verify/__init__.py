"""Running the exports against the written rules."""
