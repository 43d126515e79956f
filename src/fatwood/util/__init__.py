"""This folder holds the errors, the file helpers, the console and the settings, which all the others use."""
