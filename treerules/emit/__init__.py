"""Back ends: text, SQL, Python and pictures."""
