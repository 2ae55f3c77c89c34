"""The worker's life: after anything that wakes it, it compares the journal with its Pi and does what is due."""

import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ...core import decisions
from ...core import events as ev
from ...core.calls import one_line
from ...core.errors import InputError, RunError, StorageError, SubagentError
from ...core.failures import Cause, FailureError
from ...core.settings import Settings
from ...pi.wire import is_greeting
from ...session.answers import write_answers
from ...session.claims import has_claim, release, stake
from ...store import sockets
from ...store.files import check_room, remove
from ...store.journal import Journal
from ...store.paths import RunFolder
from ...store.settings import load_settings
from ...system import tmux
from ...system.caller import PROCESS
from ...system.loop import Loop, Peer
from ...system.orphans import Orphans, adopt
from ...system.processes import end_session, find_leftovers, kill
from ..custody import Custody
from ..handoff import Handoff, Offer, receive_handoff, release_launcher
from ..pane import Pane, Terminal, in_this_pane, label, waiting_notice, way_back
from ..recorder import Recorder
from .activity import TurnClock
from .approvals import Approver
from .background import background_jobs, names_of
from .child import Child
from .conversation import Conversation
from .guards import Guards
from .job import Jobs
from .lifeline import Lifeline
from .log import keep_tracebacks
from .parking import Parking
from .sleep import Sleep
from .startup import Startup
from .surroundings import Surroundings
from .turns import Turns
from .verifier import Verifier
from .watchdog import Watchdog

if TYPE_CHECKING:
    from .preparation import Preparation
    from .proof import Proof

_SLOW_TIMER = 2.0  # Backs up a wake-up whose sender was killed.
_START_TIMEOUT = 60.0
_ABORT_TIMEOUT = 3.0
_STOP_GRACE = 1.5
_HANGUP_GRACE = 0.2
Equipment = tuple[Surroundings, "Preparation | None", "Proof | None"]
Equip = Callable[[Jobs, Journal, Settings, Handoff], Equipment]


def serve(folder: str, equip: Equip) -> None:
    run = RunFolder.at(folder)
    if (launcher := sockets.connect(run.launch_socket)) and (received := receive_handoff(launcher)):
        keep_tracebacks(folder)  # With a head start, there was no folder at first.
        handoff, lock, server = received
        Worker(run, handoff, lock, server, equip).serve(launcher)
    elif not os.path.isdir(folder):  # Its `spawn` made no run. If there is one, the socket may be for the next worker.
        remove(run.launch_socket)


class Worker:
    def __init__(self, run: RunFolder, handoff: Handoff, lock: int, server: socket.socket, equip: Equip) -> None:
        self._run, self._handoff = run, handoff
        settings = self._settings = load_settings(run)
        journal = self._journal = Journal(run)
        journal.refresh()
        loop = self._loop = Loop()
        in_pane = handoff._replace(environment=in_this_pane(handoff.environment))
        jobs = Jobs(loop, journal, activity := TurnClock(journal), settings.max_quiet)
        surroundings, self._preparation, proof = equip(jobs, journal, settings, in_pane)
        self._surroundings = surroundings
        self._recorder = Recorder(journal, settings)
        self._verifier = Verifier(jobs, journal, settings, surroundings, proof)
        self._turns = Turns(loop, self._recorder, settings, activity, self._verifier)
        self._guards = Guards(settings, surroundings.ours)
        self._approvals = Approver(loop, journal, settings, surroundings)
        self._custody = Custody(loop, journal, settings, handoff, self._on_line)
        self._custody.take(lock, server)
        self._startup = Startup(journal, settings)
        self._slot_for: int | None = None
        self._terminal = Terminal(0, handoff.tmux_socket, run.tmux_session, PROCESS.env.get("TMUX_PANE", ""))
        self._pane = Pane(loop, self._terminal, self._on_visitor)
        self._parking = Parking(run, lock, server.fileno())
        guarding = Offer(run.handle, handoff, sys.executable, only_guards=True)
        self._lifeline = Lifeline(loop, run, self._parking, guarding) if settings.plan else None
        self._sleep = Sleep(loop, self._pane, run, settings.config.sleep_after)
        self._orphans = Orphans(run)
        self._pi: Conversation | None = None
        self._awake_at = time.time()
        self._deaths = 0
        self._carry_on: str | None = None
        self._wanted = handoff.awake
        self._hung_up = self._lost_terminal = False
        self._name = journal.state.name

    def serve(self, launcher: socket.socket) -> None:
        self._listen()
        failure: Cause | None = None
        try:
            self._journal.decide(decisions.take_up, self._handoff.tmux_socket)
            if self._lifeline:
                self._lifeline.begin()
            release_launcher(launcher)
            self._recorder.take_over()
            if self._verifier.proof:
                self._verifier.proof.recover()
            if self._journal.state.turn:  # It may be closed from the transcript, with no launch.
                self._recorder.verify()
            if self._surroundings.worktree:
                self._surroundings.worktree.recover()
            while self._step():
                self._custody.tell()
                if self._lifeline:
                    self._lifeline.tell(self._journal.state)
                self._loop.wait(_SLOW_TIMER)
        except FailureError as error:
            failure = error.cause
        except (RunError, InputError, StorageError) as error:
            failure = Cause(str(error))
        except Exception as error:
            sys.excepthook(type(error), error, error.__traceback__)
            failure = Cause(f"subagent itself failed: {error}\nThe details are in {self._run.worker_log}.")
        self._leave(failure)

    def _listen(self) -> None:
        for number in (signal.SIGHUP, signal.SIGTERM):
            signal.signal(number, self._on_signal)
        # Handlers that do nothing still wake the loop, and unlike SIG_IGN are not inherited by Pi.
        for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, lambda *_: None)
        # Ctrl-Z makes Pi wait for a shell's `fg`, and the pane has no shell.
        signal.signal(signal.SIGTSTP, lambda *_: os.killpg(0, signal.SIGCONT))

    def _on_signal(self, number: int, _: object) -> None:
        self._hung_up = True
        self._lost_terminal |= number == signal.SIGHUP

    def _step(self) -> bool:
        """Do what is due. False once the worker is to leave."""
        self._orphans.look()
        if self._custody.must_leave() or self._hung_up:
            return False
        if self._lifeline:
            self._lifeline.keep()
        if (name := self._journal.state.name) and name != self._name:
            self._name = name
            self._pane.rename(name)
        if self._pi and self._pi.must_restart:
            self._restart()
        if self._pi and self._pi.child.process.poll() is not None:
            self._on_exit(self._pi)
        self._turns.keep_time(child_works=self._child_works)
        if self._pi:
            self._pi.interruptions.ask_for_last_word()
            self._watch_over(self._pi)
        if self._journal.state.is_aborting and not (self._pi and self._pi.has_last_word):
            self._abort()
        self._approvals.step()
        if self._child_works:
            self._verifier.cancel()
        else:  # Launching Pi would kill a check as a leftover.
            self._turns.close_if_answered(may_verify=bool(self._pi and self._pi.is_ready))
            if self._turns.route():
                self._end_pi(_STOP_GRACE)
            if self._surroundings.worktree:
                self._surroundings.worktree.after_turn()

        self._renew_slot()
        if not self._child_works:
            self._turns.check_budget()
        self._wanted = self._wanted and self._journal.state.takes_visitors
        needs_pi = self._journal.state.has_slot or self._wanted
        if needs_pi:
            adopt(True)
        if needs_pi and self._preparation and not self._is_prepared:
            self._preparation.advance()
            if self._journal.refresh().must_leave:
                return False
        if needs_pi and not self._pi and self._is_prepared:
            self._launch()
        self._wanted = self._wanted and not self._pi
        if self._pi:
            self._attend(self._pi)
        self._turns.keep_time(child_works=self._child_works)
        return bool(self._pi) or self._doze()

    def _watch_over(self, pi: Conversation) -> None:
        """A Pi that does not heed the abort of a call that hangs is itself what hangs."""
        if not pi.is_working or self._journal.state.needs_person or self._approvals.is_holding:
            pi.watchdog.alive()
        elif (since := pi.interruptions.cut_if_hung()) and self._loop.passed(since + _ABORT_TIMEOUT):
            self._end_pi(_HANGUP_GRACE)
            self._journal.append(ev.Intervened("restart", "Pi was restarted, since it did not respond"))
            self._carry_on = pi.interruptions.after_stop(has_pi=False)

    def _renew_slot(self) -> None:
        """A slot is kept until the turn ends, so a run that has one has no need to look at the line."""
        if failure := self._custody.collect():
            raise FailureError(failure)
        state = self._journal.state
        holds = state.has_slot and state.turns == self._slot_for
        if not holds and (state.unfinished or self._custody.lined_up_at != self._journal.offset):
            self._custody.line_up()
            self._slot_for = state.turns if self._journal.state.has_slot else None

    @property
    def _is_prepared(self) -> bool:
        return not self._preparation or self._preparation.is_done

    @property
    def _child_works(self) -> bool:
        return bool(self._pi and self._pi.is_working)

    def _doze(self) -> bool:
        """Pass the run on, or keep its pane. False once the worker has let go of a run that slept long enough."""
        if not (self._journal.state.has_slot or self._wanted):
            self._park()
        state = self._journal.state
        self._pane.show(waiting_notice(self._run.handle, state, self._custody.waits_for, self._handoff.prefix_key))
        self._loop.wake_at(self._custody.expire(self._awake_at))
        return not self._custody.is_gone

    def _park(self) -> None:
        """Pass the run to the holder. This returns only if the worker has to stay."""
        self._custody.tell()
        if self._preparation:
            self._preparation.cancel()  # A pause may have come in the middle of a set-up.
            self._preparation.pack()
        self._surroundings.close()
        adopt(False)
        if not (self._custody.notifier.is_busy or self._hung_up) and self._loop.passed(self._parking.not_before):
            self._pane.restore()
            handoff = self._handoff._replace(awake=False, had_parent=self._custody.parent_check.had_parent)
            where = (os.ttyname(0), self._terminal.pane, tmux.server_id(PROCESS), self._pane.had_pi)
            models = self._turns.routing.models()
            self._parking.park(Offer(self._run.handle, handoff, sys.executable, *where, models))

    def _attend(self, pi: Conversation) -> None:
        state = self._journal.state
        if pi.is_ready:
            waits_for = self._custody.waits_for
            if state.approvals.request:
                waits_for = f"waiting for `subagent approve {self._run.handle}`"
            parts = [label(self._run.handle, state), waits_for, way_back(self._handoff.prefix_key)]
            pi.show_footer(" · ".join(filter(None, parts)))
            pi.tell_goal()
            if not (pi.is_working or self._turns.is_routed):
                self._loop.wake_at(time.time() + 0.01)
            elif state.has_slot and not state.is_aborting:
                pi.deliver()
            if pi.must_restart:
                self._restart()
                self._launch()
            elif pi.is_working or state.has_slot:
                self._sleep.interrupt()
            elif self._sleep.is_due(pi.child.process.pid):
                self._custody.followers.announce()
                self._end_pi(_STOP_GRACE)
        elif not (state.needs_person or pi.has_started) and self._loop.passed(pi.child.started_at + _START_TIMEOUT):
            screen = " ".join(self._pane.screen().split())[-500:]
            raise RunError(f"Pi did not start within {_START_TIMEOUT:g}s; its screen showed: {screen or 'nothing'}")

    def _launch(self) -> None:
        self._sleep.interrupt()
        if self._wanted:
            self._sleep.expect_visitor()
        if self._deaths or self._recorder.transcript.length():
            self._recorder.take_over()
        self._recorder.verify()
        write_answers(self._journal, self._settings)
        self._pane.hand_over()
        self._journal.append(ev.PiStarted(self._recorder.transcript.length()))
        self._turns.purse.open()
        stake(self._run, self._settings)
        child = Child(self._run, self._startup.settings(), self._surroundings)
        partners = (self._startup, self._turns, self._guards, self._approvals, self._custody.followers)
        watchdog = Watchdog(self._loop, self._recorder, self._settings)
        self._pi = Conversation(child, self._settings, self._surroundings, *partners, watchdog, self._carry_on)
        self._carry_on = None

    def _restart(self) -> None:
        self._end_pi(_STOP_GRACE)
        self._wanted = True

    def _on_exit(self, pi: Conversation) -> None:
        self._end_pi(0)
        check_room(self._run.path)
        words = pi.child.last_words(pi.trouble)
        # A status from 128 up is a signal's, passed on by a wrapper or by Pi itself.
        if not pi.has_started and 0 <= pi.child.process.returncode < 128:
            if self._startup.was_locked_out(words) or self._startup.tries_without_model():
                self._wanted = True
                return
            raise RunError(f"Pi could not start: {words}")
        self._recorder.verify()
        self._turns.close_if_answered(may_verify=False)
        progressed, self._recorder.progressed = self._recorder.progressed, False
        state = self._journal.state
        self._deaths, failure = decisions.death(state, self._deaths, progressed=progressed, last_words=words)
        if failure:
            raise RunError(failure)
        if state.is_active and not self._hung_up:
            self._journal.append(ev.Intervened("restart", f"Pi was restarted, since it had died: {one_line(words)}"))

    def _abort(self) -> None:
        if self._preparation:
            self._preparation.cancel()
        self._verifier.cancel()
        if self._pi and self._pi.is_working:
            if not self._loop.passed(self._pi.interruptions.abort() + _ABORT_TIMEOUT):
                return
            self._end_pi(_HANGUP_GRACE)
        self._journal.decide(decisions.conclude, self._turns.work())

    def _end_pi(self, grace: float) -> None:
        """End Pi and all that it started, and record what it left."""
        self._verifier.cancel()
        if pi := self._pi:
            self._orphans.look()
            tools, jobs = find_leftovers(self._run), names_of(background_jobs(self._run, pi.child.process.pid))
            pi.child.end(grace)
            if pi.peer:
                pi.peer.close()
            self._pi, self._awake_at = None, time.time()
            kill(tools)
            end_session(os.getpid())  # What Pi started without detaching it.
            self._approvals.deny_all("Pi ended")
            self._orphans.look()
            self._recorder.take_over()
            self._surroundings.after_work()
            self._journal.append(ev.PiEnded(tuple(jobs)))
            self._turns.purse.close()
            if has_claim(self._settings):
                release(self._journal)

    def _leave(self, failure: Cause | None) -> None:
        if self._custody.is_gone:
            return
        if self._lost_terminal or not os.isatty(0):
            with suppress(SubagentError):
                self._journal.decide(decisions.hang_up)
        with suppress(SubagentError):  # Its worktree may be gone, or the disk full.
            if self._preparation:
                self._preparation.cancel()
        self._end_pi(_HANGUP_GRACE if self._hung_up else _STOP_GRACE)
        self._surroundings.close()
        self._custody.leave(self._turns.work(), failure)

    def _on_line(self, peer: Peer, message: dict[str, Any]) -> None:
        """Any other line has done its job by waking the loop."""
        if (pi := self._pi) and not pi.peer and is_greeting(message):
            pi.peer = peer
        if pi and peer is pi.peer:
            pi.bridge.hear(message)
            self._custody.followers.announce()
        elif message.get("type") == "visit":
            self._on_visitor()
        elif message.get("type") == "free_port" and pi and self._can_spare_servers(message["for"]):
            pi.end_job_of(message["pid"])

    def _can_spare_servers(self, other: str) -> bool:
        """Whether the run has no use for them now. Of two that wait for each other's ports, the later handle yields."""
        proof = self._verifier.proof
        if proof and proof.waits_for_port:
            return other < self._run.handle
        return not (self._child_works or self._verifier.running)

    def _on_visitor(self) -> None:
        self._wanted = self._pi is None
        self._sleep.expect_visitor()
