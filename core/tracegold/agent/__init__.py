"""An agent's messages and steps, and the checks on them that `mine` and `run` share."""
