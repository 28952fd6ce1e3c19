"""The model and what it means. Every other package may import this one."""
