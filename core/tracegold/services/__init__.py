"""Talks to things outside the process: HTTP with retries, databases and git."""
