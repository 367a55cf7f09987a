"""The values that the miner's stages pass on: interactions, findings, groups and drafts."""
