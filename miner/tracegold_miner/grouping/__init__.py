"""Groups findings into causes, and follows each cause over time."""
