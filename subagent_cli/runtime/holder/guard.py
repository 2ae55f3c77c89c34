"""Having the killed workers of a plan started again. Only the holder outlives them, and has their keys."""

import socket
import subprocess
import sys
from contextlib import suppress
from typing import NamedTuple

from ...core import decisions
from ...core.errors import SubagentError
from ...core.settings import Settings
from ...store.journal import Journal
from ...store.locks import is_held
from ...store.paths import SessionFolder
from ...system.loop import Loop
from ...system.processes import RESTART_MODULE
from ..handoff import Offer
from .landers import Landers

_TRIES = 3


class Ward(NamedTuple):
    """A run of a plan that has a worker."""

    offer: Offer
    plan: str
    settings: Settings


class _Restart(NamedTuple):
    process: subprocess.Popen[bytes]
    ward: Ward
    tries: int


class Guard:
    """A worker keeps a connection open, so each of the two learns at once when the other is gone."""

    def __init__(self, loop: Loop, session: SessionFolder, landers: Landers) -> None:
        self._loop, self._session, self._landers = loop, session, landers
        self.wards: dict[str, Ward] = {}
        self._connected: dict[str, socket.socket] = {}
        self._restarts: dict[tuple[str, str | None], _Restart] = {}
        """By the plan and the run, which is None for all of them."""

    @property
    def is_busy(self) -> bool:
        return bool(self.wards or self._restarts)

    def add(self, ward: Ward, connection: socket.socket | None = None) -> None:
        self.wards[handle := ward.offer.handle] = ward
        self._disconnect(handle)
        if connection:
            self._connected[handle] = connection
            self._loop.watch(connection.fileno(), lambda: self._hear(ward))
            self._tell_landers(ward)
        if ward.offer.lost_holder:  # The runs that the last holder had are without one.
            self._restart(ward, None)

    def discard(self, handle: str) -> None:
        self._disconnect(handle)
        self.wards.pop(handle, None)

    def look(self) -> None:
        for key, (process, ward, tries) in list(self._restarts.items()):
            if (status := process.poll()) is not None:
                del self._restarts[key]
                if status and tries < _TRIES:
                    self._restart(ward, key[1], tries + 1)
                elif status and key[1]:
                    self.discard(key[1])
        for handle in self.wards.keys() - self._connected.keys():
            ward, run = self.wards[handle], self._session.run(handle)
            if (ward.plan, handle) in self._restarts or is_held(run.worker_lock):
                continue
            with suppress(SubagentError):
                if decisions.was_killed(Journal(run).refresh(), has_worker=False):
                    self._restart(ward, handle)
                    continue
            self._tell_landers(ward)
            self.discard(handle)

    def _hear(self, ward: Ward) -> None:
        """A worker sends a byte when its run's turn has ended."""
        handle, data = ward.offer.handle, b""
        with suppress(KeyError, OSError):
            data = self._connected[handle].recv(4096)
        if not data:
            self._disconnect(handle)
        self._tell_landers(ward)

    def _tell_landers(self, ward: Ward) -> None:
        self._landers.note(self._session.run(ward.offer.handle), ward.settings, ward.offer.handoff)

    def _disconnect(self, handle: str) -> None:
        if connection := self._connected.pop(handle, None):
            self._loop.ignore(connection.fileno())
            connection.close()

    def _restart(self, ward: Ward, handle: str | None, tries: int = 1) -> None:
        """That takes its time, and offers runs to this very holder, so it is a process of its own."""
        if (ward.plan, handle) in self._restarts:
            return
        command = [
            sys.executable,
            "-E",
            "-P",
            "-m",
            RESTART_MODULE,
            self._session.path,
            ward.plan,
            *filter(None, [handle]),
        ]
        handoff = ward.offer.handoff
        try:
            process = subprocess.Popen(command, env=handoff.environment, umask=handoff.umask)
        except OSError:  # Its Python is gone, so the run reads `interrupted`.
            self.discard(ward.offer.handle)
        else:
            self._restarts[ward.plan, handle] = _Restart(process, ward, tries)
