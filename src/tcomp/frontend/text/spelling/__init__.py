"""Between the spellings of tt-mlir's text, in all its eras, and those of our IR."""
