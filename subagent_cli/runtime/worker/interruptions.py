"""Interrupting a Pi at work: to abort it, to cut what hangs, to tell it of a loop, or to ask for its last word."""

from ...core.failures import Cause
from ...core.loops import Loop
from ...pi.wire import Bridge
from ...system import clock
from ...system.processes import kill
from .approvals import Approver
from .turns import Turns
from .watchdog import Hang, Watchdog

_IN_A_LOOP = (
    "You have made {loop}\nDoing that again will change nothing. Try another way, or give your final answer, "
    "and say there what is left."
)
_LAST_WORD = (
    "Your turn is ending, since {cause}\nYou can call no more tools. Say now what is done, and what is left to do."
)


class Interruptions:
    """It serves one Pi, whose watchdog finds the hangs and the loops."""

    def __init__(self, bridge: Bridge, watchdog: Watchdog, turns: Turns, approvals: Approver) -> None:
        self._bridge, self._watchdog, self._turns, self._approvals = bridge, watchdog, turns, approvals
        self._journal = turns.recorder.journal
        self._aborted_at: float | None = None
        self._hang: Hang | None = None
        self._last_word: Cause | None = None
        """Why the turn is ending, while the child may still say where it stands."""
        self._asked_for: Cause | None = None
        self._may_speak = False

    @property
    def has_cut(self) -> bool:
        return self._hang is not None

    @property
    def is_at_last_word(self) -> bool:
        return self._last_word is not None

    @property
    def allows_last_word(self) -> bool:
        """False once the turn is aborted for another cause, or is out of time."""
        is_ours = self.is_at_last_word and self._last_word == self._journal.state.aborts_for
        return is_ours and not self._turns.is_out_of_time

    def abort(self) -> float:
        """Tell Pi to abort. Returns when it was first told to."""
        if self._aborted_at is None:
            self._aborted_at = clock.now()
            self._bridge.abort()
        self._approvals.deny_all("the turn was aborted")
        return self._aborted_at

    def cut_if_hung(self) -> float | None:
        """Abort a call or a reply that has been silent for too long. Returns when that was done."""
        if self._aborted_at is None and (hang := self._watchdog.hang()):
            self._hang, self._last_word = hang, None
            self.abort()
            kill(hang.processes)
        return self._aborted_at if self._hang else None

    def after_step(self) -> None:
        if self._hang:
            return
        if self._reaches_last_word(loop := self._watchdog.calls_end()):
            self._last_word = self._journal.state.aborts_for
            self.ask_for_last_word()
        elif loop and not self._journal.state.is_aborting:
            self._bridge.deliver(None, _IN_A_LOOP.format(loop=loop))

    def after_stop(self, *, has_pi: bool) -> str | None:
        """Pi has settled or was ended, so each interruption is over. After a cut call, returns what to tell it."""
        hang = self._hang
        self._hang = self._aborted_at = self._last_word = self._asked_for = None
        if not hang:
            return None
        if hang.kind == "reply":
            self._turns.stall(hang.words)
            return None
        loop = self._watchdog.calls_end(was_cut=True)
        if self._reaches_last_word(loop) and has_pi:
            self._last_word = self._journal.state.aborts_for  # It is asked later: a Pi that settles takes nothing.
        if self._journal.state.is_aborting:
            return None
        return f"{hang.words}\n\n{_IN_A_LOOP.format(loop=loop)}" if loop else hang.words

    def ask_for_last_word(self) -> None:
        """Ask the child what is done and what is left, if its turn is ending and it has not been asked yet."""
        if self._last_word and self._last_word is not self._asked_for:
            self._asked_for, self._may_speak = self._last_word, True
            self._bridge.deliver(None, _LAST_WORD.format(cause=self._last_word))

    def grant_last_request(self) -> bool:
        """A last word gets one request to the model."""
        may_speak, self._may_speak = self._may_speak, False
        return may_speak

    def _reaches_last_word(self, loop: Loop | None) -> bool:
        return self._turns.reaches_last_word(str(loop) if loop and loop.is_too_many else None)
