"""The library for asyncio. Each method passes its arguments to that of `Session`, `Run` or `Receipt`."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from concurrent.futures import Future
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from ..results.records import Landing, Report
from ..results.turn import Turn
from ..system.caller import FilePath
from .run import Receipt, Run
from .session import Session
from .stepping import Stream, on_the_loop

if TYPE_CHECKING:
    from ..core.errors import SubagentError
    from ..plans.reading import Source
    from ..request.options import SpawnOptions
    from ..results.log_events import Event
    from ..verbs.wait import Progress
    from ..verbs.watch import Change

_Given = ParamSpec("_Given")
_Result = TypeVar("_Result")
_Timeout = float | str | None


def _outward(value: Any) -> Any:
    if isinstance(value, Run | Receipt):
        return AsyncRun(value) if isinstance(value, Run) else AsyncReceipt(value)
    if type(value) is dict:
        return {key: _outward(each) for key, each in value.items()}
    return [*map(_outward, value)] if type(value) is list else value


def _inward(value: Any) -> Any:
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        return [each._blocking if isinstance(each, AsyncRun) else each for each in value]
    return value._blocking if isinstance(value, AsyncRun) else value


class _Mirror:
    _blocking: Any

    async def _call(self, method: Callable[..., Any], *values: Any, **options: Any) -> Any:
        """A verb is never left half done: if its task is cancelled, it still finishes in its thread."""
        return _outward(await asyncio.shield(self._start(method, values, options)))

    def _start(self, method: Callable[..., Any], values: Sequence[Any], options: dict[str, Any]) -> asyncio.Future[Any]:
        call = partial(method, self._blocking, *values, **on_the_loop(options, _outward))
        return asyncio.get_running_loop().run_in_executor(None, call)


def _awaited(
    method: Callable[Concatenate[Any, _Given], _Result],
) -> Callable[Concatenate[Any, _Given], Coroutine[Any, Any, _Result]]:
    @wraps(method)
    async def mirrored(self: _Mirror, /, *values: _Given.args, **options: _Given.kwargs) -> Any:
        return await self._call(method, *values, **options)

    return mirrored


def _stream(method: Callable[..., Any], *values: Any, **options: Any) -> Stream[Any]:
    return Stream(method(*map(_inward, values), **on_the_loop(options, _outward)))


class AsyncReceipt:
    """A `Receipt` whose wait is awaited."""

    def __init__(self, receipt: Receipt) -> None:
        self._blocking = receipt
        self.handle, self.id = receipt.handle, receipt.id
        self.delivery, self.warnings = receipt.delivery, receipt.warnings

    async def wait(self, timeout: _Timeout = None, *, progress: Progress | None = None) -> Turn:
        stream: Stream[Turn] = _stream(self._blocking._waiting, timeout, progress=progress)
        return await stream.only()


class AsyncRun(_Mirror):
    """A `Run` whose methods are awaited. Cancelling a wait leaves the child working."""

    def __init__(self, run: Run) -> None:
        self._blocking = run
        self.handle, self.warnings = run.handle, run.warnings

    def __repr__(self) -> str:
        return f"<AsyncRun {self.handle}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AsyncRun) and other._blocking == self._blocking

    def __hash__(self) -> int:
        return hash(self._blocking)

    status = _awaited(Run.status)
    set_goal = _awaited(Run.set_goal)
    finish_goal = _awaited(Run.finish_goal)
    clear_goal = _awaited(Run.clear_goal)
    diff = _awaited(Run.diff)
    apply = _awaited(Run.apply)
    accept = _awaited(Run.accept)
    rename = _awaited(Run.rename)
    attach = _awaited(Run.attach)
    approve = _awaited(Run.approve)
    deny = _awaited(Run.deny)
    abort = _awaited(Run.abort)
    stop = _awaited(Run.stop)
    resume = _awaited(Run.resume)
    remove = _awaited(Run.remove)

    @property
    def task(self) -> AsyncReceipt:
        return AsyncReceipt(self._blocking.task)

    async def send(
        self,
        *messages: str,
        files: FilePath | Sequence[FilePath] = (),
        follow_up: bool = False,
        idempotency_key: str | None = None,
    ) -> AsyncReceipt:
        options = {"files": files, "follow_up": follow_up, "idempotency_key": idempotency_key}
        receipt: AsyncReceipt = await self._call(Run.send, *messages, **options)
        return receipt

    async def wait(
        self, timeout: _Timeout = None, *, turn: int | None = None, progress: Progress | None = None
    ) -> Turn:
        stream: Stream[Turn] = _stream(self._blocking._waiting, timeout, turn=turn, progress=progress)
        return await stream.only()

    def events(self) -> Stream[Event]:
        return _stream(self._blocking._events)

    def logs(self, *, tail: int | None = None, follow: bool = False) -> Stream[Event]:
        return _stream(self._blocking._logs, tail=tail, follow=follow)


class AsyncSession(_Mirror):
    """A `Session` whose methods are awaited. Leaving `async with` stops what it spawned."""

    def __init__(
        self, name: str | None = None, *, cwd: FilePath | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        self._blocking = Session(name, cwd=cwd, env=env)
        self.name: str = self._blocking.name
        self.is_named: bool = self._blocking.is_named
        self._under_way: set[asyncio.Future[Any]] = set()

    def __repr__(self) -> str:
        return f"AsyncSession({self.name!r})"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await asyncio.shield(self._leave(kind))

    async def _leave(self, kind: type[BaseException] | None) -> None:
        """A spawn that was cancelled may still make its run."""
        if self._under_way:
            await asyncio.wait(self._under_way)
        await self._call(Session.__exit__, kind)

    statuses = _awaited(Session.statuses)
    budget = _awaited(Session.budget)
    set_budget = _awaited(Session.set_budget)
    report, pull_request = _awaited(Session.report), _awaited(Session.pull_request)
    roles = _awaited(Session.roles)
    prune = _awaited(Session.prune)
    kept_worktrees = _awaited(Session.kept_worktrees)
    apply_ignored = _awaited(Session.apply_ignored)
    grants, revoke = _awaited(Session.grants), _awaited(Session.revoke)
    delete_worktree = _awaited(Session.delete_worktree)

    async def spawn(self, *prompts: str, **options: Unpack[SpawnOptions]) -> AsyncRun:
        runs = {name: _inward(value) for name, value in options.items() if name in ("after", "build_on")}
        run: AsyncRun = await self._call(Session.spawn, *prompts, **{**options, **runs})
        return run

    async def get(self, run: str) -> AsyncRun:
        found: AsyncRun = await self._call(Session.get, run)
        return found

    async def runs(self) -> list[AsyncRun]:
        return list(await self._call(Session.runs))

    async def check_plan(self, plan: Source, **options: Any) -> dict[str, AsyncRun | None]:
        return dict(await self._call(Session.check_plan, plan, **options))

    async def batch(self, plan: Source, **options: Any) -> dict[str, AsyncRun]:
        return dict(await self._call(Session.batch, plan, **options))

    async def latest_plan(self) -> AsyncSession | None:
        found, caller = await self._call(Session.latest_plan), self._blocking._caller
        return found and AsyncSession(found.name, cwd=caller.given_cwd, env=caller.given_env)

    async def wait_for_landing(
        self, timeout: _Timeout = None, *, progress: Callable[[str], None] | None = None
    ) -> Report:
        stream: Stream[Report] = _stream(self._blocking._waiting_for_landing, timeout, progress=progress)
        return await stream.only()

    async def stop(self, runs: Iterable[AsyncRun | str], **options: Any) -> list[AsyncRun]:
        return list(await self._call(Session.stop, _inward(runs), **options))

    async def resume(self, runs: Iterable[AsyncRun | str] | None = None, **options: Any) -> list[AsyncRun]:
        return list(await self._call(Session.resume, _inward(runs), **options))

    async def land(
        self,
        runs: Iterable[AsyncRun | str] | None = None,
        *,
        branch: str | None = None,
        progress: Callable[[str], None] | None = None,
        **options: Any,
    ) -> list[Landing]:
        """It may take hours, so its thread keeps no program alive. Cancelled, it ends before its next check."""
        outcome, is_cancelled = Future[list[Landing]](), threading.Event()
        options, chosen = on_the_loop({**options, "progress": progress}, _outward), _inward(runs)
        tell = options.pop("progress")

        def on_step(line: str) -> None:
            if is_cancelled.is_set():
                raise asyncio.CancelledError
            if tell:
                tell(line)

        def work() -> None:
            try:
                outcome.set_result(self._blocking.land(chosen, branch=branch, progress=on_step, **options))
            except BaseException as error:
                outcome.set_exception(error)

        outcome.set_running_or_notify_cancel()
        threading.Thread(target=work, daemon=True).start()
        try:
            return await asyncio.wrap_future(outcome)
        finally:
            is_cancelled.set()

    async def wait(
        self, runs: Iterable[AsyncRun | str], timeout: _Timeout = None, *, progress: Progress | None = None
    ) -> list[Turn]:
        stream: Stream[list[Turn]] = _stream(self._blocking._waiting, runs, timeout, progress=progress)
        return await stream.only()

    def as_completed(
        self,
        runs: Iterable[AsyncRun | str],
        timeout: _Timeout = None,
        *,
        in_order: bool = False,
        progress: Progress | None = None,
        on_error: Callable[[AsyncRun, SubagentError], None] | None = None,
    ) -> Stream[Turn]:
        steps = self._blocking._completing
        return _stream(steps, runs, timeout, in_order=in_order, progress=progress, on_error=on_error)

    def watch(self, runs: Sequence[AsyncRun] = (), **options: Any) -> Stream[Change]:
        return _stream(self._blocking._watching, runs, **options)

    def _start(self, method: Callable[..., Any], values: Sequence[Any], options: dict[str, Any]) -> asyncio.Future[Any]:
        self._under_way.add(call := super()._start(method, values, options))
        call.add_done_callback(self._under_way.discard)
        return call
