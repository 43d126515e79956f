"""What each command does, and the server that answers the hook. `cli/` parses their arguments and prints."""
