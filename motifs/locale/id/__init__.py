"""Indonesian translations and formats."""
