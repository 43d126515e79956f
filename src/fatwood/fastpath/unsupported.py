"""The one way in which a strategy declines a file."""


class Unsupported(Exception):
    """The strategy can't vouch for this file, which is then compiled by the next one. The message is the reason."""
