"""The one family of errors that the command line shows as a single line."""


class InputError(Exception):
    """Something the user gave or lacks. The message names the cause and what to do."""
