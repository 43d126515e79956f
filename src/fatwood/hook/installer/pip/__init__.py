"""Patches a running pip, 20.3 or later. uv is not written in Python, so `fatwood.commands.install` drives it from outside."""
