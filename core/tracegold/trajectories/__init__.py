"""Reads an agent's messages and tool calls from any framework, and checks them."""
