"""Compares a library with its plain build. It needs no GPU."""
