"""Role files: reading them, ranking them, and the five that ship."""
