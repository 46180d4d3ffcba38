"""Middleware, error responses, and the helpers that all features' views and API operations share."""
