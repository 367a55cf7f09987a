"""Finding personal data, and putting stand-ins in its place."""
