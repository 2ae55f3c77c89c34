"""The keys, as `?` and the bottom line give them."""

from rich.text import Text

from ...results.types import Status

_ALL = {
    "↑ ↓  j k": "Choose a run. In a conversation or a diff, scroll",
    "PgUp PgDn": "Scroll the conversation. Space is PgDn",
    "Ctrl-U -D": "Move half a page",
    "Home End": "Go to the first or the last. So do g and G",
    "Enter": "Read the conversation on the whole screen, or decide on a call",
    "s": "Send a message, or answer a question",
    "a": "Attach to the child's own screen",
    "d": "Show the changes in its worktree",
    "r": "Resume it",
    "b": "Abort its turn, and keep the child",
    "x": "Stop it",
    "X": "Delete it, with its answers",
    "/": "Filter by name, task, handle, state, folder or session",
    "?": "Show these keys",
    "Esc  q": "Go back, or quit",
}
APPROVAL = "↑↓ choose · Enter confirm · PgUp PgDn scroll · Esc back"
PAGE = "↑↓ PgUp PgDn scroll · Esc back"


def all_keys() -> list[Text]:
    return [Text.assemble((f" {keys:11}", "bold cyan"), meaning) for keys, meaning in _ALL.items()]


def for_run(status: Status | None, *, is_open: bool, width: int) -> str:
    """The keys that are of use now, as many as fit."""
    keys, last = [], ["? keys", "Esc back" if is_open else "q quit"]
    if status:
        needs_resume = status.state in ("failed", "interrupted", "stopped") or status.outcome == "error"
        reading = "↑↓ scroll" if is_open else "Enter read"
        offered = {
            "Enter decide" if status.request else reading: True,
            "s answer" if status.question else "s send": True,
            "r resume": needs_resume and not status.activity,
            "d diff": status.worktree,
            "a attach": True,
            "X delete" if status.state == "stopped" else "x stop": True,
            "/ filter": not is_open,
            "b abort": status.activity,
        }
        keys = [key for key, is_of_use in offered.items() if is_of_use]
    while keys and len(" · ".join(keys + last)) > width:
        keys.pop()
    return " · ".join(keys + last)
