"""The figures and widgets that show step profiles and results."""
