"""Learners: one grower, its configurations, and pruning."""
