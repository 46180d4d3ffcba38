"""Text search, filters, facets and item listings."""
