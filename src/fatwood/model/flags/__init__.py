"""Reads compiler flags: it splits shell text into words, and groups the words into options."""
