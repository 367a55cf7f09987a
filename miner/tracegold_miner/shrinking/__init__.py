"""Cuts a conversation and its tool results down to what one step needs."""
