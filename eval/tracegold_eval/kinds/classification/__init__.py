"""Classification suites."""
