"""Executes cases: models, recording and tracing."""
