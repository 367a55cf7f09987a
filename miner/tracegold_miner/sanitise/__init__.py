"""Find personal data, and replace it with invented values called stand-ins."""
