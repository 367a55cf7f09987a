"""TurnBuilder the spans of a trace into an interaction."""
