"""Holds an agent's run against a case's expectations. Eval scores with it, and the miner tests its drafts with it."""
