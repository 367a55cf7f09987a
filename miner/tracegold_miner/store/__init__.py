"""Keeps drafts, decisions and packs on disk."""
