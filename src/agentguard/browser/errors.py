"""What can go wrong in a browser, other than a refusal."""


class BrowserError(Exception):
    """The browser could not start, or could not do what was asked. The text says what to try."""
