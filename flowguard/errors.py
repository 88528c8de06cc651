"""The one kind of error that users are meant to see."""


class FlowguardError(Exception):
    """A fault in an input, a setting or the surroundings. Its message names the cause in one line."""


def describe(error: Exception) -> str:
    """The cause, after the file that it is about, if it names one."""
    return f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
