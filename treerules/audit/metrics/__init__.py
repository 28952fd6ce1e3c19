"""How rules do on a table with true answers."""
