"""Logs and labelled sets in files, recognised by what they hold and not by their names."""
