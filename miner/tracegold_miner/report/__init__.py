"""Puts the miner's results into words."""
