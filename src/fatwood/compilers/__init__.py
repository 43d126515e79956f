"""Command lines for the compilers, and what stands in front of them."""
