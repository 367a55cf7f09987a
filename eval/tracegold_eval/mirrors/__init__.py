"""Sending a saved run to Langfuse and Logfire. Both are fed from the record, so neither runs or judges anything."""
