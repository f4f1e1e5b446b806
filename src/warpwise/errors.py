"""The errors that reach users."""


class WarpwiseError(Exception):
    """Bad input or bad usage. The message names the cause and is fit to print as it is."""


class Unsupported(WarpwiseError):
    """A construct that warpwise refuses to guess about."""

    def __init__(self, reason: str, line: int = 0) -> None:
        super().__init__(f"line {line}: {reason}" if line else reason)
        self.reason = reason
        self.line = line
