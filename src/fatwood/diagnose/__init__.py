"""Parses build logs and matches them against the catalogue of known faults.

This file imports nothing, so that a build can use `Finding` without loading the catalogue.
"""
