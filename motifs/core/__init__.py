"""Shared infrastructure: errors, storage, locks, rate limits, image decoding and SQL helpers."""
