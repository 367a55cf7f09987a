"""Turns groups into sanitised, verified drafts, within their quotas."""
