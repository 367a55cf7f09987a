"""Run records and comparisons, drawn for the terminal, a pull request, a CI server and a browser."""
