"""Frozen data: the request, the target, parsed options, CUDA architectures, steps and the build report."""
