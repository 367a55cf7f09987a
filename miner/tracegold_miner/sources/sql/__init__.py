"""Reads a log from a table or a query in a SQL database."""
