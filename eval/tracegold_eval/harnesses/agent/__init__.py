"""Runs an agent with its tools stubbed, and assesses its steps."""
