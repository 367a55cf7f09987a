"""Requests to models: pacing, retries, recordings, and the guard on a provider's requests."""
