"""Decides what a run will score, before anything is spent."""
