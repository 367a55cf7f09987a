"""Draws reports on a terminal, in Markdown and as pages."""
