"""Small helpers that know nothing of agents: files, text, YAML and JSON values."""
