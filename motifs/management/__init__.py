"""The `motifs` commands and their terminal output."""
