"""Item field definitions, and parsers for their text, dates, prices and rights."""
