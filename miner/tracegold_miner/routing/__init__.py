"""Everything that only a router has: its signals, triggers, fixes, guards and `impact`."""
