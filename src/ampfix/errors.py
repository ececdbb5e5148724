"""The errors that ampfix expects, as opposed to its own faults."""


class AmpfixError(Exception):
    """Bad input or a bad environment. The message is one line that names the cause."""


class UnreadableError(AmpfixError):
    """A file cannot be analysed. The message is the reason, without the file's name."""


class EditError(AmpfixError):
    """An edit cannot be made at this place. The message is the reason."""
