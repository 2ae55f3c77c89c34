"""The holder's life: it takes runs that only wait, and starts the worker of each as soon as it has more to do.

It also guards the workers of plans and has their runs landed. It leaves when none of that is left to do.
"""

import os
import socket
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from ...core import decisions
from ...core.admission import waiting
from ...core.errors import SubagentError
from ...core.failures import Cause
from ...core.settings import Settings
from ...session.family import is_over
from ...session.slots import in_line
from ...store import line, parents
from ...store.files import allow_many_files, remove
from ...store.journal import Journal
from ...store.paths import SessionFolder
from ...store.settings import load_settings
from ...system import clock, tmux
from ...system.caller import PROCESS
from ...system.loop import Loop
from ..handoff import SEATS, Offer, accept_offer, pass_on, receive_offer
from .awaited import Awaited
from .guard import Guard, Ward
from .held import Held
from .landers import Landers
from .pausing import Pausing
from .standby import Standby
from .wakefulness import Wakefulness

_SLOW_TIMER = 2.0  # Backs up a wake-up whose sender was killed.
_RUNS_A_SECOND = 200  # With more runs, a round of them all comes less often.
_SLICE = 0.02
_ERRANDS = 4
_FILES, _FILES_A_RUN = 1 << 16, 6


class Holder:
    def __init__(self, session: SessionFolder, number: int, door: socket.socket) -> None:
        self._session, self._door, self._loop = session, door, Loop(has_terminal=False)
        self._socket, self._seats = session.holder_socket(number), 1 if number else SEATS
        self._held: dict[str, Held] = {}
        # Dictionaries keep their order. What someone waits for goes before a round of all runs.
        self._urgent: dict[Held, None] = {}
        self._due: dict[Held, None] = {}
        self._errands: dict[Held, None] = {}
        """The runs that need a worker but no slot, such as to record a failure. Only a few start at once."""
        self._starting: set[Held] = set()
        self._awaited, self._pausing = Awaited(self._loop, session.home, self._on_news), Pausing(session)
        self._landers, self._wakefulness = Landers(session), Wakefulness()
        self._guard = Guard(self._loop, session, self._landers)
        self._standby = Standby(session)
        self._room = allow_many_files(_FILES) // _FILES_A_RUN
        self._look_at, self._in_line = time.time() + _SLOW_TIMER, 0

    def serve(self) -> None:
        self._loop.watch(self._door.fileno(), self._receive)
        try:
            self._loop.wait(_SLOW_TIMER)
            while self._has_runs:
                self._work()
                if self._has_runs:
                    self._loop.wait(0 if self._urgent or self._due else min(self._look_at - time.time(), _SLOW_TIMER))
        finally:  # After a bug, the next holder would only meet it again.
            self._standby.dismiss()
        remove(self._socket)

    @property
    def _has_runs(self) -> bool:
        return bool(self._held) or self._guard.is_busy or self._landers.is_busy

    def _work(self) -> None:
        period = max(_SLOW_TIMER, max(len(self._held), self._in_line) / _RUNS_A_SECOND)
        if not 0 < self._look_at - time.time() <= period:  # The clock may have been set back.
            self._look_at = time.time() + period
            with suppress(SubagentError):
                self._look_round()
        if self._pausing.has_changed():
            self._reconsider()
        self._mind_servers()
        until = time.monotonic() + _SLICE
        while (queue := self._urgent or self._due) and time.monotonic() < until:
            del queue[held := next(iter(queue))]
            self._guarded(held, self._step)
        while self._errands and len(self._starting) < _ERRANDS and not self._urgent:
            self._guarded(next(iter(self._errands)), self._start)
        self._guard.look()
        self._landers.look()
        if self._held and not self._has_seat():
            self._on_news(next(iter(self._held.values())))

    def _has_seat(self) -> bool:
        """The holder keeps one pane at least, since only a hangup tells it that the tmux server was killed."""
        return any(held.seat for held in self._held.values())

    def _on_news(self, held: Held) -> None:
        self._urgent[held] = None

    def _reconsider(self) -> None:
        """Look again at the runs that may pause, oldest work first, so that they join the line in that order."""
        runs = self._held.values()
        may_pause = (held for held in runs if held.settings.models.retry_for or held.journal.state.pauses.current)
        self._due = dict.fromkeys(sorted({*self._due, *may_pause}, key=lambda held: held.journal.state.work_since))

    def _receive(self) -> None:
        try:
            connection = self._door.accept()[0]
        except OSError:
            return
        with connection:
            if len(self._held) >= self._room:
                pass_on(connection)
            elif received := receive_offer(connection):
                offer, descriptors = received
                if offer.only_guards:
                    with suppress(SubagentError):
                        self._receive_ward(offer, connection)
                    return
                lock, server, *pipe = descriptors
                try:
                    held = self._seated(offer, pipe)
                except (SubagentError, OSError):  # Its own worker will say what is wrong.
                    os.close(lock)
                    os.close(server)
                    return
                finally:
                    for descriptor in pipe:
                        os.close(descriptor)
                held.custody.take(lock, socket.socket(fileno=server))
                if held.settings.plan:
                    self._standby.keep(held.settings.plan, offer.handoff)
                accept_offer(connection)
                if earlier := self._held.get(offer.handle):
                    self._forget(earlier)
                self._held[offer.handle] = held
                self._guard.discard(offer.handle)
                self._landers.note(held.run, held.settings, offer.handoff)
                self._guarded(held, self._awaited.add)
                self._on_news(held)
                if self._pausing.learn(held):
                    self._reconsider()

    def _receive_ward(self, offer: Offer, connection: socket.socket) -> None:
        settings = load_settings(self._session.run(offer.handle))
        if not offer.is_second_hand:
            self._add_ward(offer, settings, connection.dup())
        elif offer.handle not in self._held and offer.handle not in self._guard.wards:
            self._add_ward(offer, settings)
        accept_offer(connection)

    def _add_ward(self, offer: Offer, settings: Settings, connection: socket.socket | None = None) -> None:
        if settings.plan:
            self._standby.keep(settings.plan, offer.handoff)
            self._guard.add(Ward(offer, settings.plan, settings), connection)
            if settings.config.keep_awake:
                self._wakefulness.keep(offer.handoff.environment)

    def _seated(self, offer: Offer, pipe: list[int]) -> Held:
        own, others = offer.handoff.environment, (each.offer.handoff.environment for each in self._held.values())
        handoff = offer.handoff._replace(environment=next((each for each in others if each == own), own))
        held = Held(self._loop, self._session.run(offer.handle), offer._replace(handoff=handoff), self._on_news)
        wants_seat = offer.terminal or offer.needs_pane
        has_room = wants_seat and sum(bool(each.seat) for each in self._held.values()) < self._seats
        try:
            if offer.terminal:
                where = tmux.PaneAddress(
                    0, offer.pane, offer.terminal, handoff.prefix_key, handoff.tmux_socket, offer.server
                )
                held.sit(where, *pipe)
                if not (has_room or (held.seat and held.seat.pane.is_attached())):
                    held.give_up_seat()
            elif has_room:
                held.get_seat()
        except BaseException:
            held.give_up_seat()
            raise
        held.custody.lined_up_at = None if offer.terminal or held.seat else held.journal.offset
        return held

    def _guarded(self, held: Held, action: Callable[[Held], None]) -> None:
        """What goes wrong with one run does not touch the others."""
        try:
            if not held.custody.is_gone:
                action(held)
        except Exception as error:
            if not isinstance(error, SubagentError):
                sys.excepthook(type(error), error, error.__traceback__)
            with suppress(SubagentError, OSError):
                held.leave(Cause(f"it could not be started: {error}"))
        if held.custody.is_gone:
            self._forget(held)

    def _forget(self, held: Held) -> None:
        if self._held.get(held.run.handle) is held:
            del self._held[held.run.handle]
            if held.start_by < float("inf"):
                self._add_ward(held.offer, held.settings)
            else:
                self._landers.note(held.run, held.settings, held.offer.handoff)
        self._errands.pop(held, None)
        held.clear_up()
        self._starting.discard(held)
        self._awaited.discard(held)

    def _step(self, held: Held) -> None:
        journal, custody = held.journal, held.custody
        if custody.must_leave() or held.has_hung_up or clock.now() > held.start_by:
            if held.has_hung_up and not (held.is_starting and held.has_server):
                journal.decide(decisions.hang_up)
            held.leave()
            return
        if held.is_starting:
            return
        cannot_start = self._awaited.collect(held)
        held.due_at = self._pausing.advance(held)
        takes_seat = not held.seat and (held.is_visited or not self._has_seat())
        if held.custody.lined_up_at != journal.offset or takes_seat:
            custody.line_up()
        state = journal.state
        if state.has_slot or (held.is_visited and state.takes_visitors):
            self._start(held)
            return
        if cannot_start or state.is_aborting:
            self._errands[held] = None
        held.is_visited = False
        if takes_seat:
            held.get_seat()
        held.due_at = min(held.due_at, custody.expire(held.since))
        self._look_at = min(self._look_at, held.due_at)
        if not custody.is_gone:
            held.show()

    def _start(self, held: Held) -> None:
        self._errands.pop(held, None)
        self._starting.add(held)
        held.start_worker()

    def _mind_servers(self) -> None:
        """Killing a tmux server ends its runs. Those that have no pane must not start another server, and work on."""
        panes = (each.seat.where for each in self._urgent if each.has_hung_up and each.seat)
        lost = {(pane.socket, pane.server) for pane in panes}
        seatless = [each for each in self._held.values() if not (each.seat or each.has_hung_up)] if lost else []
        if seatless and not all(tmux.is_running(PROCESS, *server) for server in lost):
            for held in seatless:
                held.has_hung_up = True
                self._on_news(held)

    def _look_round(self) -> None:
        """Find what nobody has announced. It costs one `stat` for each run."""
        places, now = line.tidy(self._session), time.time()
        numbers = {place.handle: number for number, place in enumerate(waiting(list(places.values())), 1)}
        self._in_line = len(places)
        has_parent = parents.has_parent(self._session)
        spawners = {held.settings.family.parent for held in self._held.values()}
        ended = {handle for handle in spawners if handle and is_over(self._session.run(handle))}
        self._awaited.look_again()
        self._wakefulness.keep(next(self._at_work(), None))
        for handle, held in self._held.items():
            if (number := numbers.get(handle)) and held.seat and held.custody.waits_for != in_line(number):
                held.custody.waits_for = in_line(number)
                held.show()
            elif not number and (handle in places or held.journal.state.wants_slot):
                held.custody.lined_up_at = None
            is_orphaned = held.custody.parent_check.is_due(has_parent) or held.settings.family.parent in ended
            if is_orphaned or held.due_at <= now or held.custody.lined_up_at != _size(held.run.journal):
                self._due[held] = None
            else:
                self._look_at = min(self._look_at, held.due_at)

    def _at_work(self) -> Iterator[Mapping[str, str]]:
        """The environment of each run for which the machine is to stay awake."""
        yield from self._landers.at_work()
        for held in self._held.values():
            if held.settings.plan and held.settings.config.keep_awake and held.journal.state.goes_on_alone:
                yield held.offer.handoff.environment
        for handle, ward in self._guard.wards.items():
            with suppress(SubagentError):
                if ward.settings.config.keep_awake and Journal(self._session.run(handle)).refresh().goes_on_alone:
                    yield ward.offer.handoff.environment


def _size(path: str) -> int:
    try:
        return os.stat(path).st_size
    except OSError:
        return -1
