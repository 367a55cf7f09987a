"""Takes a suite from its plan to its saved record."""
