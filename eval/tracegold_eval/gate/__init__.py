"""Decides whether a run passes."""
