"""Slim text: the preprocessor's output without the libraries' declarations that the project can't reach.

docs/speed.md gives the argument for each kind of declaration that is left out.
"""
