"""The `conversation` signal, which reads whole conversations and needs no configuration."""
