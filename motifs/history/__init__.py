"""Item snapshots, their diffs and three-way revert, and the change log. The writers are in `catalogue`."""
