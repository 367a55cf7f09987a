"""The shape of `tracegold.yaml`."""
