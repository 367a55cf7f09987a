"""Calls the user's router, and works out the route that a row's tools imply."""
