"""Detect each kind of personal data, with patterns whose time grows linearly with the text."""
