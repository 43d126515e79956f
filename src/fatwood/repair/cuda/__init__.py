"""These rules repair code and architecture lists that were written for an older CUDA."""
