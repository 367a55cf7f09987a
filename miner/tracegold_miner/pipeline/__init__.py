"""Runs the stages of `mine` in order."""
