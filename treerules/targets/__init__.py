"""The back ends, one folder each. They print what `compile` has decided."""
