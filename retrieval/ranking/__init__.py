"""Fit the default method on a collection, and rank its items for a query."""
