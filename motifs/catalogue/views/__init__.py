"""Staff views that edit the catalogue."""
