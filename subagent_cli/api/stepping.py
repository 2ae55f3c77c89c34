"""Running the library from asyncio. The loop does the waiting, and a few threads do what touches the disk."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Generic, Self, TypeVar

from ..core.errors import InputError
from ..session.steps import Idle, Steps

_Item = TypeVar("_Item")
_LOOKERS = ThreadPoolExecutor(4, "subagent-wait")  # Apart from the verbs' threads, so that no `stop` holds up a wait.
_END: Any = object()


class Stream(Generic[_Item]):
    """An async iterator. It lets go of its runs at its end, when it is cancelled or closed, and when it is dropped."""

    def __init__(self, steps: Steps[_Item]) -> None:
        self._steps = steps
        self._step: Future[_Item | Idle] | None = None
        self._is_closed = self._was_cancelled = False

    def __aiter__(self) -> Self:
        return self

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def __anext__(self) -> _Item:
        if self._was_cancelled:  # To end quietly would say that there is no more to come.
            raise InputError("this iterator was cancelled; ask for a new one")
        try:
            while not self._is_closed:
                self._step = _LOOKERS.submit(next, self._steps, _END)
                if (step := await asyncio.wrap_future(self._step)) is _END:
                    break
                if not isinstance(step, Idle):
                    return step
                await _pause(step)
        except asyncio.CancelledError:
            self._was_cancelled = True
            self._close()
            raise
        raise StopAsyncIteration

    async def aclose(self) -> None:
        self._close()

    async def only(self) -> _Item:
        [item] = [each async for each in self]
        return item

    def _close(self) -> None:
        """A generator cannot be closed while a thread is in it."""
        self._is_closed = True
        if self._step:
            self._step.add_done_callback(lambda _: self._steps.close())


async def _pause(pause: Idle) -> None:
    loop, is_ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor := pause.feed.fileno(), is_ready.set)
    timer = loop.call_later(pause.seconds, is_ready.set)
    try:
        await is_ready.wait()
    finally:
        timer.cancel()
        loop.remove_reader(descriptor)


def on_the_loop(options: dict[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
    """The options, with each callback made on the running loop and not in one of our threads."""
    loop = asyncio.get_running_loop()

    def relayed(callback: Callable[..., object]) -> Callable[..., None]:
        def relay(*values: object) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(callback, *map(convert, values))

        return relay

    names = [name for name, value in options.items() if value and (name == "progress" or name.startswith("on_"))]
    return options | {name: relayed(options[name]) for name in names}
