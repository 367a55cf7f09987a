"""Runs and scores agent suites, with one adapter for each framework."""
