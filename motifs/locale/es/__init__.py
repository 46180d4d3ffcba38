"""Spanish translations and formats."""
