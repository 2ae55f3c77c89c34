"""Stepping in when a child's call hangs, its reply stalls, or it goes round in a loop.

It cuts a silent call by aborting Pi's run, as for a pause, and then has it go on. `system/silence.py` says what is
silent: under half a percent of a core, and under half a byte a second written or received. `core/loops.py` finds loops.
Pi waits for the worker after each step's calls, so a note is in the very next request. A last word keeps the tools in
its request, since a provider may refuse earlier calls without them, and sets `tool_choice`. Any call that comes all the
same is denied.
"""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Literal, NamedTuple

from ...core import events as ev
from ...core.calls import listed, silent_for
from ...core.loops import Loop as Repetition
from ...core.settings import Settings
from ...session.family import has_working_child
from ...system import clock
from ...system.loop import Loop
from ...system.processes import find_leftovers, if_still_there
from ...system.silence import Silence
from ..recorder import Recorder
from .background import is_pi, runs_calls

if TYPE_CHECKING:
    from psutil import Process

_AFTER_A_CUT = (
    "Your last call was ended, with its processes, since {why}. Do not simply run it again. Start a server in the "
    "background, and keep a command from waiting for input. Then go on with the task."
)
_BIRTH_SLACK = 2.0
_FOR_A_COMPACTION = 3600.0


class Hang(NamedTuple):
    """Pi is to be aborted, and then these processes ended. `words` are for the child, or for a reply, the error."""

    kind: Literal["call", "reply"]
    words: str
    processes: list[Process]


class Watchdog:
    """It watches one Pi."""

    def __init__(self, loop: Loop, recorder: Recorder, settings: Settings) -> None:
        self._loop, self._loops, self._journal = loop, recorder.loops, recorder.journal
        self._run, self._limit = recorder.journal.run, settings.max_quiet
        self._silence = Silence(self._run, self._limit, is_pi)
        self._reply_limit = self._limit
        self._calls: list[str] = []
        self._began = self._heard_at = clock.now()
        self._began_on_the_wall = time.time()

    def alive(self) -> None:
        """Pi has said something, or waits for a person."""
        self._heard_at = clock.now()
        self._silence.end()

    def request_begins(self, *, is_compaction: bool = False) -> None:
        """Pi says nothing while a summary streams in, so that cannot be told from one that has stalled."""
        self._reply_limit = self._limit + (_FOR_A_COMPACTION if is_compaction else 0)
        self.alive()

    def call_begins(self, tool: str, call: str) -> None:
        if not self._calls:
            self._began, self._began_on_the_wall = clock.now(), time.time()
            self._silence.counts_all_traffic = False
        self._silence.counts_all_traffic |= tool != "bash"  # Any other tool may run in Pi itself.
        self._calls.append(call)
        self.alive()

    def calls_end(self, *, was_cut: bool = False) -> Repetition | None:
        """Their results are recorded. Returns the loop, if the child is to be told of one or has gone too far."""
        seconds, self._calls = clock.now() - self._began if self._calls else 0.0, []
        self.alive()
        if (loop := self._loops.step(seconds, was_cut=was_cut)) and not loop.is_too_many:
            self._journal.append(ev.Intervened("nudge", f"it was told that it has made {loop}"))
        return loop

    def hang(self) -> Hang | None:
        """Ask this for as long as the child works."""
        if not self._limit:
            return None
        if not self._calls:
            if not self._loop.passed(self._heard_at + self._reply_limit):
                return None
            words = f"the model's reply stalled: nothing came for {self._reply_limit:g}s"
            self._journal.append(ev.Intervened("cut", words))
            return Hang("reply", words, [])
        is_too_long = self._silence.is_too_long()
        if is_too_long and has_working_child(self._run):
            self.alive()
        elif is_too_long:
            why = silent_for(self._limit)
            self._journal.append(ev.Intervened("cut", f"a call was ended, since {why}: {listed(self._calls)}"))
            return Hang("call", _AFTER_A_CUT.format(why=why), self._of_the_calls())
        self._loop.passed(self._silence.next_look)
        return None

    def _of_the_calls(self) -> list[Process]:
        """The running shells and all that they have started. The jobs of earlier calls stay."""
        leftovers, found, sessions = find_leftovers(self._run), [], set()
        for process in leftovers:
            with if_still_there():
                is_new = process.create_time() > self._began_on_the_wall - _BIRTH_SLACK
                is_shell = os.getsid(process.pid) == process.pid and not runs_calls(self._run, process)
                if is_new and is_shell and (parent := process.parent()) and runs_calls(self._run, parent):
                    found += [process, *process.children(recursive=True)]
                    sessions.add(process.pid)
        for process in leftovers:
            with if_still_there():
                if os.getsid(process.pid) in sessions:
                    found.append(process)
        return found
