"""Builds both ways, fast and plain, and compares the two libraries. It needs no GPU."""
