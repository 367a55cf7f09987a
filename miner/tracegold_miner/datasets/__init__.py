"""Commands on committed cases: `check`, upkeep, health, import and export."""
