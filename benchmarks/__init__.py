"""Measure speed and ranking quality."""
