"""Running the user's `notify` command when a run needs someone, and when a session's work is done."""

import json
import os
import signal
import subprocess
import zlib
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from ..core.attention import Notice, notices, summary
from ..core.calls import one_line, printable
from ..core.errors import SubagentError
from ..core.settings import Settings
from ..core.state import phase
from ..results.status import status_fields
from ..session.plans import has_work
from ..store import locks
from ..store.files import open_private, read_file, replace_file
from ..store.journal import Journal
from ..store.plans import plans_of
from ..system import clock
from ..system.loop import Loop
from ..system.processes import APART, MARK
from ..system.programs import Program, start_unmarked

_PATIENCE = 60.0


class Notifier:
    """Nothing waits for the command, and it is no process of the run's, so it outlives a worker that leaves.

    Without a `loop`, a command that hangs is never ended.
    """

    def __init__(self, loop: Loop | None, journal: Journal, settings: Settings, environment: Mapping[str, str]) -> None:
        self._loop, self._journal, self._settings = loop, journal, settings
        self._environment = {name: value for name, value in environment.items() if name != MARK} | {APART: "1"}
        self._before = journal.state
        self._may_be_done = False
        self._running: dict[subprocess.Popen[bytes], float] = {}

    @property
    def is_busy(self) -> bool:
        """It may yet have to tell that the session is done, or to end a command that hangs."""
        return self._may_be_done or bool(self._running)

    def look(self) -> None:
        if not self._settings.config.notifier:
            return
        before, state = self._before, self._journal.state
        self._before = state
        for notice in notices(before, state, self._journal.run.handle):
            self.tell(notice)
        ended = state.turns > before.turns or phase(before, has_worker=True) not in ("idle", "failed")
        self._may_be_done = (self._may_be_done or ended) and phase(state, has_worker=True) in ("idle", "failed")
        with suppress(SubagentError, OSError):
            if self._may_be_done:
                self.tell_if_done()
        for process, since in list(self._running.items()):
            if process.poll() is not None:
                del self._running[process]
            elif self._loop and self._loop.passed(since + _PATIENCE):
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)

    def tell_if_done(self) -> None:
        """Tell that the session is done, if it is. When runs end together, only one of them tells."""
        if not self._settings.config.notifier:
            return
        session = self._journal.run.session
        with locks.locked(f"{session.path}/done.lock"):
            if locks.is_shared(session.filling):
                return
            self._may_be_done = False
            counts, marks = Counter[str](), []
            for run in sorted(session.runs()):
                with suppress(SubagentError):
                    state, has_worker = Journal(run).snapshot()
                    if (now := phase(state, has_worker=has_worker)) in ("queued", "starting", "busy", "blocked"):
                        return
                    ending = "completed" if state.has_completed else "fell short"
                    if state.landing and (state.is_left_out or state.landing.has_commit):
                        ending = f"{'left out of' if state.is_left_out else 'landed on'} {state.landing.branch}"
                    counts[now if state.unfinished else ending] += 1
                    marks.append((run.handle, state.activity.last_at, state.landing))
            if any(has_work(session.home, plan) for plan in plans_of(session)):  # Its lander will tell.
                return
            mark, path = b"%08x" % zlib.crc32(json.dumps(marks).encode()), f"{session.path}/done"
            if not (os.path.exists(path) and read_file(path) == mark):
                replace_file(path, mark, durable=False)
                self.tell(Notice("done", summary(self._settings.session, counts)))

    def tell(self, notice: Notice) -> None:
        import tempfile  # It would add to the memory of every worker.

        run, command = self._journal.run, self._settings.config.notifier
        if not command:
            return
        status = status_fields(run, self._settings, self._journal.state, has_worker=True)
        text = one_line(printable(notice.text[:2000]), 200)
        log = f"{run.session.home.path}/notify.log"
        with (
            suppress(OSError),
            open(open_private(log, os.O_WRONLY | os.O_APPEND | os.O_TRUNC), "w") as errors,
            tempfile.TemporaryFile(dir=run.session.path) as source,
        ):
            source.write(json.dumps({"event": notice.event, "run": status, "text": text}).encode() + b"\n")
            source.seek(0)
            streams = {"stdin": source, "stdout": errors, "stderr": errors, "start_new_session": True}
            try:
                process = start_unmarked(Program(command, "/", self._environment), **streams)
            except OSError as error:
                errors.write(f"cannot run {command[0]}: {error.strerror}\n")
            else:
                self._running[process] = clock.now()
