"""Runs a classifier: the user's, a model or a baseline."""
