"""Changes and checks datasets: promote, reject, import and `check`."""
