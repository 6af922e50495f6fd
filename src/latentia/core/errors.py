"""The error for input that the user can mend."""


class InputError(ValueError):
    """Data, a file or an option cannot be used. The message names the place and the cause."""
