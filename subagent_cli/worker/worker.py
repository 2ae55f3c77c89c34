"""The worker's life: after anything that wakes it, it compares the journal with its Pi and does what is due."""

import os
import signal
import socket
import time
from contextlib import suppress
from typing import Any

from ..core import events as ev
from ..core.errors import RunError, StorageError
from ..pi.recorder import Recorder
from ..store import line
from ..store.files import remove
from ..store.handoff import Handoff
from ..store.journal import Journal
from ..store.paths import RunFolder
from ..store.settings import load_settings
from .activity import Activity
from .child import Child
from .conversation import Conversation
from .gate import Gate
from .loop import Loop, Peer
from .pane import Pane
from .rest import Rest
from .tether import Tether
from .ticket import Ticket
from .verifier import Verifier

_SLOW_TIMER = 2.0  # Backs up a wake-up whose sender was killed.
_START_TIMEOUT = 60.0
_ABORT_TIMEOUT = 3.0
_STOP_GRACE = 1.5
_HANGUP_GRACE = 0.2
_DEATHS_ALLOWED = 3


class Worker:
    def __init__(self, run: RunFolder, handoff: Handoff, lock: int, server: socket.socket) -> None:
        self._run, self._handoff, self._server = run, handoff, server
        self._lock: int | None = lock
        self._settings = load_settings(run)
        self._journal = Journal(run)
        self._journal.refresh()
        self._recorder = Recorder(self._journal)
        self._loop = Loop()
        self._gate = Gate(self._loop, self._journal, self._settings, handoff.environment)
        self._activity = Activity(self._journal)
        self._verifier = Verifier(self._loop, self._recorder, self._activity, self._settings, handoff)
        self._conversation = Conversation(
            self._recorder, self._settings, self._gate, self._verifier, self._activity, self._broadcast
        )
        self._ticket = Ticket(self._loop, self._journal, self._settings)
        self._pane = Pane(self._loop, handoff.tmux_socket, run.tmux_session, self._on_visitor)
        self._child: Child | None = None
        self._tether = Tether(self._loop, self._journal, self._settings, had_parent=handoff.had_parent)
        self._rest = Rest(self._loop, self._pane, run.session, self._settings.sleep_after)
        self._awake_at = time.monotonic()
        self._waiters: dict[Peer, bool] = {}
        """Each with whether it wants the model's text."""
        self._announced = 0
        self._deaths = 0
        self._wanted = handoff.awake
        self._hung_up = False

    def serve(self) -> None:
        self._listen()
        failure = None
        try:
            self._journal.append(ev.WorkerStarted(self._handoff.tmux_socket))
            self._recorder.take_over()
            while self._step():
                self._announce()
                self._loop.wait(_SLOW_TIMER)
        except RunError as error:
            failure = str(error)
        except Exception as error:
            failure = f"its worker failed: {error}"
        self._leave(failure)

    def _listen(self) -> None:
        self._server.setblocking(False)
        self._loop.watch(self._server.fileno(), self._accept)
        for number in (signal.SIGHUP, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(self, "_hung_up", True))
        # Handlers that do nothing still wake the loop, and unlike SIG_IGN are not inherited by Pi.
        for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, lambda *_: None)
        # Ctrl-Z makes Pi wait for a shell's `fg`, and the pane has no shell.
        signal.signal(signal.SIGTSTP, lambda *_: os.killpg(0, signal.SIGCONT))

    def _step(self) -> bool:
        """Do what is due. False once the worker is to leave."""
        self._tether.check()
        state = self._journal.refresh()
        if self._hung_up or state.stopped or state.dismissed:
            return False
        if self._child and self._child.process.poll() is not None:
            self._on_exit(self._child)
        if self._child and self._child.must_restart:
            self._end_pi(_STOP_GRACE)
            self._wanted = True
        self._keep_time()
        if self._journal.state.ending:
            self._abort()
        self._gate.step()
        self._conversation.close_if_answered(self._child)

        self._ticket.renew()
        state = self._journal.state
        if not self._child and (state.admitted if state.unfinished else self._wanted):
            self._launch()
        self._wanted = False
        if self._child:
            self._attend(self._child)
        self._keep_time()
        return bool(self._child) or self._doze()

    def _keep_time(self) -> None:
        activity, state = self._activity, self._journal.state
        running = self._verifier.running or bool(
            self._child and self._child.working and not (state.dialog or state.request)
        )
        activity.clock(running=running)
        limit = self._settings.max_time
        if running and limit and self._loop.passed(time.monotonic() + limit - activity.worked):
            self._conversation.within_limits(requesting=False)

    def _doze(self) -> bool:
        """Keep the pane while there is no Pi. False once the worker has let go of a run that slept long enough."""
        doing = (
            f"is queued: {self._ticket.waits_for}."
            if self._ticket.waits_for
            else "is asleep. Press any key to wake it."
        )
        self._pane.show(f"{self._label()} {doing}\n{self._way_back()}")
        if not self._journal.state.unfinished and self._loop.passed(self._awake_at + self._settings.leave_after):
            with self._journal.locked() as state:
                if not state.unfinished:
                    self._let_go()
        return self._lock is not None

    def _attend(self, child: Child) -> None:
        state = self._journal.state
        if child.ready:
            waits_for = (
                f"waiting for `subagent approve {self._run.handle}`" if state.request else self._ticket.waits_for
            )
            if child.footer != (footer := " · ".join(filter(None, [self._label(), waits_for, self._way_back()]))):
                child.footer = footer
                child.tell("footer", text=footer)
            self._conversation.tell_goal(child)
            if state.admitted and not state.ending:
                self._conversation.deliver(child)
            if child.working or (state.admitted and state.unfinished):
                self._rest.interrupt()
            elif self._rest.is_due():
                self._announce()
                self._end_pi(_STOP_GRACE)
        elif self._journal.state.dialog or child.has_started:
            pass
        elif self._loop.passed(child.started_at + _START_TIMEOUT):
            screen = " ".join(self._pane.screen().split())[-500:]
            raise RunError(f"Pi did not start within {_START_TIMEOUT:g}s; its screen showed: {screen or 'nothing'}")

    def _launch(self) -> None:
        self._rest.interrupt()
        if self._wanted:
            self._rest.expect_visitor()
        if self._deaths or self._recorder.transcript.length():
            self._recorder.take_over()
        self._pane.hand_over()
        self._journal.append(ev.PiStarted(self._recorder.transcript.length()))
        self._child = Child(self._run, self._settings.as_switched(self._journal.state), self._handoff)

    def _on_exit(self, child: Child) -> None:
        self._end_pi(0)
        # A status from 128 up is a signal's, passed on by a wrapper or by Pi itself.
        if not child.has_started and 0 <= child.process.returncode < 128:
            raise RunError(f"Pi could not start: {child.last_words()}")
        if self._journal.state.unfinished:
            self._deaths = 1 if self._recorder.progressed else self._deaths + 1
            self._recorder.progressed = False
            self._conversation.close_if_answered(None)
            if self._deaths >= _DEATHS_ALLOWED and self._journal.state.unfinished:
                raise RunError(f"Pi died {self._deaths} times in a row: {child.last_words()}")

    def _abort(self) -> None:
        child = self._child
        self._verifier.cancel()
        if child and child.working:
            self._conversation.abort(child)
            assert child.aborted_at is not None
            if not self._loop.passed(child.aborted_at + _ABORT_TIMEOUT):
                return
            self._end_pi(_HANGUP_GRACE)
        self._recorder.conclude(self._activity.worked)

    def _end_pi(self, grace: float) -> None:
        """End Pi and all that it started, and record what it left."""
        from ..pi.leftovers import find_leftovers, kill

        self._verifier.cancel()
        if self._child:
            tools = find_leftovers(self._run)
            self._child.end(grace)
            self._child, self._awake_at = None, time.monotonic()
            kill(tools)
            self._gate.deny_all("Pi ended")
            self._recorder.take_over()
            self._journal.append(ev.PiEnded())

    def _leave(self, failure: str | None) -> None:
        """Whoever reads the last events also finds the lock free, and so may start another worker at once."""
        if self._lock is None:
            return
        self._end_pi(_HANGUP_GRACE if self._hung_up else _STOP_GRACE)
        with self._journal.locked() as state:
            self._recorder.conclude(self._activity.worked)
            if failure and not state.stopped:
                self._journal.append(ev.Failed(failure))
            self._let_go()

    def _let_go(self) -> None:
        """Called with the journal locked, so that no message is accepted for a worker that is gone."""
        assert self._lock is not None
        with suppress(StorageError):
            line.leave(self._run)
        remove(self._run.worker_socket)
        os.close(self._lock)
        self._lock = None

    def _accept(self) -> None:
        try:
            connection = self._server.accept()[0]
        except OSError:
            return
        Peer(self._loop, connection, self._on_message).serve()

    def _on_message(self, peer: Peer, message: dict[str, Any]) -> None:
        child = self._child
        if child and message["type"] == "hello" and not child.bridge:
            child.bridge = peer
        if child and peer is child.bridge:
            self._conversation.hear(child, message)
            self._announce()
        elif message["type"] == "follow":
            self._waiters[peer] = message["text"]
            peer.send({"type": "changed"})
            if message["text"] and (so_far := self._conversation.reply_so_far()):
                peer.send(so_far)
        elif message["type"] == "visit":
            self._on_visitor()

    def _on_visitor(self) -> None:
        self._wanted = self._child is None
        self._rest.expect_visitor()

    def _announce(self) -> None:
        if self._announced != self._journal.offset:
            self._announced = self._journal.offset
            self._broadcast({"type": "changed"})

    def _broadcast(self, message: dict[str, Any]) -> None:
        self._waiters = {waiter: text for waiter, text in self._waiters.items() if not waiter.closed}
        for waiter, wants_text in self._waiters.items():
            if wants_text or message["type"] == "changed":
                waiter.offer(message)

    def _label(self) -> str:
        return " ".join(filter(None, ["subagent", self._journal.state.name, self._run.handle]))

    def _way_back(self) -> str:
        prefix = self._handoff.prefix_key
        return f"back: {prefix} d to detach, {prefix} L if you came from inside tmux"
