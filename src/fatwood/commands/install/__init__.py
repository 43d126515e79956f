"""Runs pip and uv so that they build against the environment's torch, and answers the hook's questions from them."""
