"""Reads, validates and edits dataset files."""
