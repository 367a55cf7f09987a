"""Turns attempts into outcomes, metrics and intervals."""
