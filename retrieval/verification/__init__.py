"""Geometric and photometric verification that two images show the same cloth."""
