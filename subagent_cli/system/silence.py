"""Telling a command that hangs from one that works in silence."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from ..store.paths import RunFolder
from . import clock, traffic
from .processes import find_leftovers, if_still_there

if TYPE_CHECKING:
    from psutil import Process

_LOOKS = 10
_BUSY, _LEAST_CPU = 0.005, 0.03  # Of one core, and in seconds. A server that waits for requests stays below these.
_BYTES_A_SECOND = 0.5


class _Used(NamedTuple):
    cpu: Mapping[Hashable, float]
    data: Mapping[Hashable, float]


class Silence:
    """All the run's processes count, since a daemon may do a command's work. With a `limit` of 0, none is too long."""

    def __init__(self, run: RunFolder, limit: float, is_spared: Callable[[Process], bool] = lambda _: False) -> None:
        self._run, self._limit, self._is_spared = run, limit, is_spared
        self._interval = max(0.1, limit / _LOOKS)
        self.counts_all_traffic = False
        """Whether the network traffic of spared processes counts as work too."""
        self.end()

    def end(self) -> None:
        """There has been a sign of life."""
        self._quiet_looks, self._cpu, self._data = 0, 0.0, 0.0
        self._before: _Used | None = None
        self.next_look = clock.now() + self._interval if self._limit else float("inf")

    def is_too_long(self) -> bool:
        """Ask this at `next_look`. Looks are counted, and not seconds, so a freeze of the machine is one at most."""
        if clock.now() < self.next_look:
            return False
        before, used = self._before, self._used()
        if before and used:
            self._cpu += _growth(before.cpu, used.cpu)
            self._data += _growth(before.data, used.data)
        is_busy = self._cpu >= max(_LEAST_CPU, _BUSY * self._limit)
        if not used or is_busy or self._data >= max(1, _BYTES_A_SECOND * self._limit):
            self.end()
        else:
            self._quiet_looks, self.next_look = self._quiet_looks + 1, clock.now() + self._interval
        self._before = used
        return self._quiet_looks * self._interval >= self._limit

    def _used(self) -> _Used | None:
        """None if a process has a connection, and the system does not tell whether anything comes over it."""
        cpu, data, processes = dict[Hashable, float](), dict[Hashable, float](), list["Process"]()
        for process in find_leftovers(self._run):
            with if_still_there():
                if not self._is_spared(process):
                    processes.append(process)
                    cpu[process] = sum(process.cpu_times()[:4])  # The last two are those of its children that ended.
                    if hasattr(process, "io_counters"):
                        data[process] = process.io_counters().write_chars
                elif self.counts_all_traffic:
                    processes.append(process)
        # A sandbox reaches the network through this process.
        counts = traffic.transferred([os.getpid(), *(each.pid for each in processes)])
        if counts is None and any(map(_is_connected, processes)):
            return None
        data.update((counts or {}).items())
        return _Used(cpu, data)


def _growth(before: Mapping[Hashable, float], after: Mapping[Hashable, float]) -> float:
    return sum(max(0.0, amount - before.get(key, 0.0)) for key, amount in after.items())


def _is_connected(process: Process) -> bool:
    with if_still_there():
        return any(each.status == "ESTABLISHED" for each in process.net_connections("tcp"))
    return False
