"""pip and uv, made to build against the environment's own torch."""
