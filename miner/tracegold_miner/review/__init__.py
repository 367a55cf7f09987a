"""A person's decisions on drafts: the desk that records them, and the screens that ask for them."""
