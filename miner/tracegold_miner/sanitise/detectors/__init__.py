"""Detectors. Every repetition in their patterns is bounded or anchored, so time grows linearly with the text."""
