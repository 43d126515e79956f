"""Chooses a toolchain that fits from the candidates, and says why each of the others doesn't."""
