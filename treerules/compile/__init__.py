"""The middle of the compiler: what a model means, worked out once for every back end."""
