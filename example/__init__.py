"""A personal assistant, written as a user's app would be. Nothing in it imports tracegold."""
