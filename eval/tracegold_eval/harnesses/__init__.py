"""Puts a case to each kind of system: a router, a classifier or an agent."""
