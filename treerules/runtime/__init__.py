"""Running a model on typed columns."""
