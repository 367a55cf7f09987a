"""Chooses the rows to draft, makes the drafts, and stores them."""
