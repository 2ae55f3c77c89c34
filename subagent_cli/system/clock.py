"""The time for which this process has been awake. Deadlines go by it, so that none fires because the machine slept.

The system's own monotonic clock runs on through a freeze, such as that of a paused virtual machine. So whoever waits
for a deadline asks at least every two seconds, and a longer gap is taken for sleep.
"""

import select
import socket
import threading
import time

_LONGEST_GAP = 3.0


class _Clock:
    def __init__(self) -> None:
        self._lock, self._asked_at, self._slept = threading.Lock(), time.monotonic(), 0.0

    def now(self) -> float:
        with self._lock:
            before, self._asked_at = self._asked_at, time.monotonic()
            self._slept += max(0.0, self._asked_at - before - _LONGEST_GAP)
            return self._asked_at - self._slept


now = _Clock().now


def is_readable(connection: socket.socket, seconds: float) -> bool:
    """Wait for at most that long until it can be read."""
    deadline, poll = now() + seconds, select.poll()
    poll.register(connection, select.POLLIN)
    while (left := deadline - now()) > 0:
        if poll.poll(1000 * min(left, 1.0)):
            return True
    return False
