"""Parses the command line and prints the results. The work itself is done in commands/."""
