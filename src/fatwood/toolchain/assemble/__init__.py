"""Puts a whole toolkit together from its parts, and presents it to other build systems."""
