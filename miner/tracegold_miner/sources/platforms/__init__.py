"""Reads traces from Langfuse and Logfire."""
