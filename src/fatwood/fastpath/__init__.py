"""The fast path: strategies that compile less than torch's builder would, and give the same result."""
