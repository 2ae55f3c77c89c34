"""Everything that the library raises. A message names the thing, the cause and the next step."""


class SubagentError(Exception):
    """The base of every error of this package."""


class InputError(SubagentError):
    """The request itself is wrong, and nothing was changed."""


class UnknownRunError(InputError):
    """No run has this handle or name."""


class RunError(SubagentError):
    """The run cannot do this in its present state."""


class StorageError(SubagentError):
    """Stored data is damaged, is of a newer format, or could not be written."""


class WaitTimeoutError(SubagentError):
    """The time to wait has passed. The child keeps working."""
