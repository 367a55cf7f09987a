"""Ways of judging a row of the log."""
