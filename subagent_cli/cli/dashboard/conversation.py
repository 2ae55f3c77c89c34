"""The selected run's conversation, as it happens."""

from functools import partial

from rich.text import Text

from ...core.calls import counted
from ...core.display import shown
from ...results.log_events import Event
from ...results.shown import doing
from ...results.types import Status
from ...store.paths import RunFolder
from ..terminal import runs, story
from ..terminal.rows import wrapped
from .pager import Pager, remembered
from .sources import Post, follow_conversation

_WAYS_ON = {
    "failed": "Press r to try again.",
    "interrupted": "Press r to resume it.",
    "stopped": "Press r to resume it.",
}


class ConversationView:
    def __init__(self, run: RunFolder, status: Status, post: Post) -> None:
        self.status = status
        self.pager = Pager([self._present], follows=True)
        self._last: Event | None = None
        self._is_read = False
        self._output, self._error = "", ""
        self._source = follow_conversation(run, post, self._hear)

    def update(self, status: Status) -> None:
        if status is not self.status:
            self.status = status
            self._source.wake()  # It may have a new worker.

    def close(self) -> None:
        self._source.close()

    def _hear(self, events: list[Event], output: str, error: str | None) -> None:
        blocks = self.pager.blocks
        for event in events:
            if longer := story.joined(self._last, event):
                del blocks[-2]
            self._last = longer or event
            blocks.insert(-1, remembered(partial(story.rows, self._last)))
        self._is_read, self._output, self._error = True, output, error or ""

    def _present(self, width: int) -> list[Text]:
        """What is going on below the last event, and which key helps."""
        status, lines = self.status, list[tuple[str, str]]()
        if self._is_read and not self._last:
            lines.append((f"> {status.task}", "cyan"))
        if self._error:
            lines.append((self._error, "red"))
        if status.question:
            lines += [("It asks:", "bold yellow"), (status.question, "")]
        if status.state in _WAYS_ON and not self._error:
            cause = f": {status.error}\n" if status.state == "failed" else ". "
            lines.append((f"{status.state.title()}{cause}{_WAYS_ON[status.state]}", runs.colour(status)))
        elif status.question:
            lines.append(("Press s to answer.", "bold"))
        elif status.state == "blocked":
            key = "Press Enter to decide." if status.request else "Press a to attach, and answer there."
            lines += [(status.activity or "", "yellow"), (key, "bold")]
        elif status.state != "idle" and not self._output and status.activity != "writing":
            lines.append((f"… {doing(status) or status.state}", "dim"))
        if status.pending and self._last:
            lines.append((f"{counted(status.pending, 'message')} waiting to be delivered", "dim"))
        notes = [row for text, colour in lines for row in wrapped(Text(shown(text), colour), width)]
        return story.output_rows(self._output, width) + notes
