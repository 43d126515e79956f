"""Errors, files, the console and the settings, which every other folder uses."""
