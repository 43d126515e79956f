"""Runs uv for the user. uv is not written in Python, so what the hook does inside pip is done here by public options."""
