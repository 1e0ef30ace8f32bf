class InputError(ValueError):
    """Bad input. The message is the command's, and names the place and the fix."""

    __module__ = "moesim"


class ResultWarning(UserWarning):
    """A reason to doubt an answer, which the command would print after "warning:"."""

    __module__ = "moesim"
