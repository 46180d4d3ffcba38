"""Admin views for imports and scheduled feeds."""
