"""Stores build results by their content, and checks whether a stored result is still up to date."""
