"""Thin commands over the public names."""
