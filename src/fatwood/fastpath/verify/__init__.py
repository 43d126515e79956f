"""Compares a library from the fast path with its plain build. The comparison needs no GPU."""
