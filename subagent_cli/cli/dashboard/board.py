"""What `top` shows, and what each key does. `app.py` lays it out."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, Protocol

from rich.text import Text

from ...api.run import Run
from ...api.session import Session
from ...core.attention import Urgency
from ...core.calls import printable
from ...core.display import shown
from ...core.events import PERSON
from ...results.records import Budget, Removal
from ...results.shown import shown_state, urgency_of
from ...results.types import Status
from ...store.seen import mark_seen
from ...verbs.watch import Change
from ..output import folder_of
from ..terminal import patch, runs
from ..terminal.rows import wrapped
from . import keys
from .approval import DENY, GRANT, Approval
from .conversation import ConversationView
from .pager import Pager, distance, remembered
from .table import Table

_ENDINGS: dict[str, tuple[str, str, Callable[[Run], object]]] = {
    "b": ("Abort {}? Its turn ends, and waiting messages are cancelled.", "Aborted", Run.abort),
    "x": ("Stop {}? Its turn ends. Its answers are kept.", "Stopped", Run.stop),
    "X": ("Delete {}? Its answers go with it.", "Deleted", Run.remove),
}


class Prompt(NamedTuple):
    """`changed` gets the text at each key, and `entered` at Enter. Escape gives that None."""

    title: str
    text: str
    entered: Callable[[str | None], object]
    changed: Callable[[str], object] = lambda _: None


class Page(NamedTuple):
    """What is below the table, or in its place."""

    title: str
    pager: Pager
    hint: str = ""


class Screen(Protocol):
    def post(self, call: Callable[[], object]) -> None: ...

    def ask(self, prompt: Prompt) -> None: ...

    def lend_terminal(self, borrower: Callable[[], object]) -> None: ...

    def leave(self) -> None: ...


class Board:
    def __init__(self, screen: Screen, chosen: str | None) -> None:
        self.table = Table(chosen)
        self.unseen_errors: list[str] = []
        """What went wrong after the last frame was drawn."""
        self._screen, self._person = screen, Session(PERSON)
        self._actions = ThreadPoolExecutor(1)  # Messages keep their order.
        self._conversation: ConversationView | None = None
        self._approval: Approval | None = None
        self._is_open, self._is_deciding = bool(chosen), False
        self._page: Page | None = None
        self._to_confirm: Callable[[], None] | None = None
        self.note = Text()
        self._drafts: dict[str, str] = {}

    def close(self) -> None:
        self._actions.shutdown()
        if self._conversation:
            self._conversation.close()

    def hear(self, changes: list[Change], budgets: list[Budget]) -> None:
        self.table.hear(changes, budgets)
        self.follow()

    def complain(self, error: object) -> None:
        self.note = Text(shown(str(error)), "red")

    # What is shown

    @property
    def shows_table(self) -> bool:
        return not (self._page or self._is_deciding or self._is_open)

    @property
    def deciding(self) -> Approval | None:
        return self._approval if self._is_deciding else None

    @property
    def page(self) -> Page | None:
        if self._page:
            return self._page
        if approval := self.deciding:
            return Page(approval.title, approval.pager, "" if approval.is_read else approval.view.unread_hint)
        if self._approval and not self._is_open:
            return Page(self._approval.title, self._approval.preview, "Press Enter to decide")
        if not self._conversation:
            return None
        status = self._conversation.status
        place = f"worktree of {folder_of(status)}" if status.worktree else folder_of(status)
        return Page(f"{_who(status)} · {shown_state(status)} · {place}", self._conversation.pager)

    def keys(self, width: int) -> str:
        if self._to_confirm:
            return "y or Enter: yes · any other key: no"
        if self._page or self._is_deciding:
            return keys.PAGE if self._page else keys.APPROVAL
        start = f"filter: {printable(self.table.filter)} · " if self.table.filter and not self._is_open else ""
        return start + keys.for_run(self.table.selected, is_open=self._is_open, width=width - len(start))

    # Keys

    def press(self, key: str, character: str | None = None) -> None:
        confirmed, self._to_confirm, self.note = self._to_confirm, None, Text()
        if confirmed:
            if key in ("y", "Y", "enter"):
                confirmed()
        elif self._approval and self._is_deciding and character and character.strip():
            self._approval.choice = DENY  # Whoever types words and then Enter does not mean to allow it.
            self._screen.ask(Prompt("Deny, and tell it why", character, partial(self._deny, self._approval)))
        elif key == "paste":
            return
        elif key in ("escape", "q"):
            self._go_back()
        elif self._page:
            self._page.pager.press(key)
        elif self._approval and self._is_deciding:
            if key == "enter":
                self._decide(self._approval)
            else:
                self._approval.press(key)
        elif key == "?":
            self._show("Keys", keys.all_keys())
        elif key == "/":
            self._is_open = False
            self._screen.ask(Prompt("Filter", self.table.filter, self._narrow, self._narrow))
        elif (rows := distance(key, self.table.size.height)) is not None:
            if self._conversation and (self._is_open or key in ("pageup", "pagedown", "space", "ctrl+b", "ctrl+f")):
                self._conversation.pager.press(key)
            else:
                self.table.move(rows)
        elif status := self.table.selected:
            self._act_on(status, key)
        self.follow()

    def _go_back(self) -> None:
        if self._page:
            self._page = None
        elif self._is_deciding:
            self._is_deciding = False
        elif self._is_open:
            self._is_open = False
        elif self.table.filter:
            self.table.narrow("")
        else:
            self._screen.leave()

    def _act_on(self, status: Status, key: str) -> None:
        if key == "enter":
            self._is_deciding, self._is_open = bool(self._approval), self._is_open or not self._approval
        elif key in ("right", "left"):
            self._is_open = key == "right"
        elif key == "a":
            self._screen.lend_terminal(lambda: self._try(status.handle, Run.attach))
        elif key == "s":
            title = f"{'Your answer to' if status.question else 'Your message to'} {_who(status)}"
            keep = partial(self._drafts.__setitem__, status.handle)
            self._screen.ask(Prompt(title, self._drafts.get(status.handle, ""), partial(self._send, status), keep))
        elif key == "d":
            self.note = Text("Reading its changes…", "dim")
            self._actions.submit(self._try, status.handle, partial(self._diff, status))
        elif key == "r":
            self._do(status, "Resumed", Run.resume)
        elif key in _ENDINGS:
            question, done, act = _ENDINGS[key]
            self.note = Text(question.format(_who(status)), "bold yellow")
            self._to_confirm = partial(self._do, status, done, act)

    def follow(self) -> None:
        """Bring the conversation and the approval into line with the selection."""
        status, conversation = self.table.selected, self._conversation
        if conversation and conversation.status.handle != (status and status.handle):
            conversation.close()
            self._conversation, self._is_open = None, False
        if (self._approval and self._approval.request.id) != (status and status.request and status.request.id):
            self._approval = Approval(status, status.request) if status and status.request else None
            if self._is_deciding:  # Keys that were meant for it must not reach the table.
                self._show("The call is gone", [Text("It was decided elsewhere, timed out, or its run has ended.")])
            self._is_deciding = False
        if status:
            run = self._person._folder.home.session(status.session).run(status.handle)
            self._conversation = self._conversation or ConversationView(run, status, self._screen.post)
            self._conversation.update(status)
            if urgency_of(status) == Urgency.FAILED:
                mark_seen(run)

    def _narrow(self, text: str | None) -> None:
        self.table.narrow(text or "")
        self.follow()

    def _show(self, title: str, lines: list[Text]) -> None:
        self._page, self.note = Page(title, Pager([remembered(partial(wrapped, line)) for line in lines])), Text()

    # Acting, away from the screen's thread

    def _decide(self, approval: Approval) -> None:
        if approval.choice == DENY:
            self._deny(approval, "")
        elif approval.is_read:
            self._settle(approval, "Allowed", Run.approve, remember=approval.choice == GRANT)

    def _deny(self, approval: Approval, reason: str | None) -> None:
        if reason is not None:
            self._settle(approval, "Denied", Run.deny, reason=reason.strip() or None)

    def _settle(self, approval: Approval, done: str, act: Callable[..., object], **how: object) -> None:
        self._is_deciding = False
        if status := self.table.statuses.get(approval.handle):
            self._do(status, f"{done} the call of", partial(act, request=approval.request, **how))

    def _send(self, status: Status, text: str | None) -> None:
        def keep() -> str:
            self._drafts[status.handle] = "\n".join(filter(None, [text, self._drafts.get(status.handle)]))
            return f"\nYour message was not sent. Press s on that run to get it back: {text}"

        if text and text.strip():
            self._drafts.pop(status.handle, None)
            self._do(status, "Sent to", lambda run: run.send(text), keep)

    def _diff(self, status: Status, run: Run) -> None:
        lines = patch.lines(run.diff(stat=True) + b"\n" + changes) if (changes := run.diff()) else []
        self._screen.post(partial(self._show, f"Changes of {_who(status)}", lines or [Text("It has changed nothing.")]))

    def _do(self, status: Status, done: str, act: Callable[[Run], object], on_failure: Callable[[], str] = str) -> None:
        def work(run: Run) -> None:
            note = Text(f"{done} {_who(status)}.", "green")
            if isinstance(result := act(run), Removal) and result.kept_because:
                kept = f"worktree {result.kept_worktree}" if result.kept_worktree else f"branch {result.kept_branch}"
                note.append(f" Its {kept} was kept, {result.kept_because}.", "yellow")
            self._screen.post(partial(self._tell, note))

        self.note = Text("…", "dim")
        self._actions.submit(self._try, status.handle, work, on_failure)

    def _tell(self, note: Text) -> None:
        if not self._to_confirm:
            self.note = note

    def _try(self, handle: str, act: Callable[[Run], object], on_failure: Callable[[], str] = str) -> None:
        try:
            act(self._person.get(handle))
        except Exception as error:  # In another thread, nobody would see it.
            self.unseen_errors.append(words := f"{error}{on_failure()}")
            self._screen.post(partial(self._fail, words))

    def _fail(self, error: str) -> None:
        self._to_confirm = None
        self.complain(error)


def _who(status: Status) -> str:
    return f"{printable(runs.label(status))} {status.handle}"
