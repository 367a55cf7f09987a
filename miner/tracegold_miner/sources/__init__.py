"""Reads a log, wherever it is kept, as a stream of interactions."""
