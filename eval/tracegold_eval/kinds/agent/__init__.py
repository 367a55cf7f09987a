"""Agent suites."""
