"""Reads a log once through every signal, on any number of workers, and keeps bounded samples."""
