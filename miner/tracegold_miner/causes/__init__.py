"""From findings to their causes."""
