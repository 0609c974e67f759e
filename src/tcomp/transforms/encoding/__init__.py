"""Passes on encodings: from setting them, to packed tensors."""
