"""Saves run records, finds them again and compares them."""
