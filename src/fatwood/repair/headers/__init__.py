"""These rules deal with headers that have moved, are not included, or were never fetched."""
