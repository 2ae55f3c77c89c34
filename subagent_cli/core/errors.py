"""Everything that the library raises. A message names the thing, the cause and the next step."""

from collections.abc import Sequence
from typing import Any, NamedTuple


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


class QuestionError(SubagentError):
    """All that is still waited for depends on the answer to a question. `turns` are the answers so far."""

    def __init__(self, message: str, questions: "Sequence[Question]" = (), turns: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.questions, self.turns = list(questions), list(turns)


class Question(NamedTuple):
    """What a child has asked. A plain `send` to it answers."""

    handle: str
    name: str | None
    question: str
