"""Duplicate detection, style review, field suggestions and the collection map."""
