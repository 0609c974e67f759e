"""Programs on a mesh of chips."""
