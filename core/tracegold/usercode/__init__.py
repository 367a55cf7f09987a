"""Imports and calls the user's code, with timeouts, silence and isolation."""
