"""Logs in, interactions out."""
