"""Acts inside pip, and inside the builds that pip, uv or a plain setup.py run, so that they use the environment's torch."""
