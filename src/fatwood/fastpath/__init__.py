"""The fast path has the strategies that compile less than torch's builder would, and give the same result."""
