"""The compiled loops of learning, and the records they share with Python."""
