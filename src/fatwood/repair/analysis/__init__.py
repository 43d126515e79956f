"""These modules answer the rules' questions about a compiler's errors, the project's code and the system headers."""
