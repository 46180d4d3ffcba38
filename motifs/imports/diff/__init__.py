"""Compare an import plan with a collection, and report the differences."""
