"""The `question` signal: the user's own model answers a question about each sanitised conversation."""
