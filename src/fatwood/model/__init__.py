"""This folder holds frozen data: the request, the target, the environment, options, steps and the build report."""
