"""Reads logs and labelled sets from files, recognised by what they hold and not by their names."""
