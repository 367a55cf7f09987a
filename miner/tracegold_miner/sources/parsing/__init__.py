"""TurnBuilder cells, rows and message lists into interactions, wherever they were stored."""
