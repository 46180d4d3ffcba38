"""The parts of full-text search: tokenisation, indexing, spelling correction and synonyms."""
