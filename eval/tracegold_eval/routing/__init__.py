"""Runs and scores routing suites."""
