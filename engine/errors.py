"""The one error that users are meant to see."""


class InputError(Exception):
    """Bad usage or input. The message is one line that names the cause, and the fix if known."""
