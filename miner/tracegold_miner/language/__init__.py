"""Splits text into words, and holds the word lists."""
