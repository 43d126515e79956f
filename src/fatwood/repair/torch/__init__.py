"""These rules repair code that was written for an older torch."""
