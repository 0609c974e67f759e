"""Device descriptions, as data."""
