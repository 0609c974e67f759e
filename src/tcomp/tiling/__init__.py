"""The public tilers."""
