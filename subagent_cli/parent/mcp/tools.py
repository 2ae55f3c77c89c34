"""What each tool does. A method has the name of its tool, and takes its arguments."""

import asyncio
import sys
from collections.abc import Callable, Sequence
from typing import Any

from ...api.aio import AsyncSession
from ...core.calls import listed, named
from ...results.log_events import NAMES
from ...results.narration import Narrator
from ...results.records import Landing
from ...results.types import Status
from . import waiting
from .results import Client, ToolReply, check_offset, fitted, page, shortened, size

Landings = dict[tuple[object, ...], "asyncio.Task[list[Landing]]"]
"""The landings that outlasted a call. The same call again takes up one that is still under way."""


class Tools:
    def __init__(self, session: AsyncSession, client: Client, tell: Callable[[str], None], landings: Landings) -> None:
        self._session, self._client, self._tell, self._landings = session, client, tell, landings

    async def spawn(self, prompt: str, **options: Any) -> ToolReply:
        run = await self._session.spawn(prompt, **options)
        status = await run.status()
        result = self._result(shortened(status)).say(f"Spawned {named(run.handle, status.name)}. wait gets its answer.")
        return _warned(result, run.warnings)

    async def send(self, run: str, message: str, follow_up: bool = False) -> ToolReply:
        receipt = await (await self._session.get(run)).send(message, follow_up=follow_up)
        return _warned(self._done(receipt.handle, receipt.delivery, id=receipt.id), receipt.warnings)

    async def wait(self, **arguments: Any) -> ToolReply:
        return await waiting.wait(self._session, self._client, self._tell, **arguments)

    async def status(self, run: str) -> ToolReply:
        status = await (await self._session.get(run)).status()
        result = self._result(fitted(vars(status), self._client.room // 2)).say(_summary(status))
        doing = shortened(status.question or status.activity or status.error)
        return result.quote(doing) if doing else result

    async def list(self, offset: int = 0) -> ToolReply:
        statuses, result = await self._session.statuses(), self._result({"runs": []})
        check_offset(int(offset), len(statuses))
        if any(status.question or status.activity or status.error for status in statuses):
            result.caution()
        for index, status in enumerate(statuses[int(offset) :], int(offset)):
            if result.data["runs"] and result.room < size(shortened(status, 200)):
                result.data["next_offset"] = index
                return result.say(f"{len(statuses) - index} more: call list with offset={index}.")
            result.data["runs"].append(shortened(status, 200))
            result.say(_summary(status))
        return result if statuses else result.say("This conversation has no runs.")

    async def logs(self, run: str, tail: int = 20, offset: int = 0) -> ToolReply:
        child, narrator = await self._session.get(run), Narrator()
        events = [event async for event in child.logs(tail=min(int(tail), sys.maxsize))]
        result = self._result({"events": []})
        check_offset(int(offset), len(events))
        told = ""
        for index, event in enumerate(events[int(offset) :], int(offset)):
            fields = fitted({"event": NAMES[type(event)], **vars(event)}, self._client.room // 2)
            if told and result.room < size(fields):
                result.data["next_offset"] = index
                result.say(f"{len(events) - index} more events: call logs with the same tail, and offset={index}.")
                break
            result.data["events"].append(fields)
            told += shortened(narrator.tell(event))
        return result.quote(told).say("Long texts are shortened here. wait gives a whole answer.")

    async def diff(self, run: str, paths: Sequence[str] = (), offset: int = 0, **options: bool) -> ToolReply:
        child = await self._session.get(run)
        patch = (await child.diff(*paths, **options)).decode(errors="replace")
        result = self._result({"handle": child.handle})
        check_offset(int(offset), len(patch))
        result.data["diff"], following = page(patch, int(offset), result.room)
        if not patch:
            return result.say("There are no changes.")
        result.quote(result.data["diff"])
        if following:
            result.data["next_offset"] = following
            result.say(
                f"The patch goes on: {following} of {len(patch)} characters so far. Call diff with offset={following}."
            )
        return result

    async def accept(self, run: str) -> ToolReply:
        done = await (await self._session.get(run)).accept()
        lists = shortened({"files": done.files, "resumed": done.resumed}, 200)
        return _warned(self._done(done.handle, "accepted", **lists, warnings=[]), done.warnings)

    async def apply(self, run: str, ignored: bool = False, force: bool = False) -> ToolReply:
        child = await self._session.get(run)
        files = await child.apply(ignored=ignored, force=force)
        lists = shortened({"files": files, "left_out": files.left_out}, 200)
        result = self._done(child.handle, "applied" if files.has_changes else "no changes", **lists, warnings=[])
        if files:
            result.quote(listed(files))
        else:
            result.say("There was nothing new.")
        if files.left_out:
            result.say("Some files were left out.").quote(listed(files.left_out))
        return _warned(result, files.warnings)

    async def land(self, runs: Sequence[str], branch: str, check: str | None = None, fix: bool = False) -> ToolReply:
        earlier = self._landings.get(key := (self._session.name, *runs, branch, check, fix))
        if not earlier or earlier.done():  # What a finished one found may be out of date.
            landing = self._session.land(runs, branch=branch, check=check, fix=fix, progress=self._tell)
            self._landings[key] = asyncio.create_task(landing)
        if not (await asyncio.wait([task := self._landings[key]], timeout=self._client.patience))[0]:
            words = "Still working: nothing is known to have landed yet. Call land again, with the same arguments."
            return self._result({"landings": [], "working": [*runs]}).say(words)
        self._landings.pop(key, None)
        landings = task.result()
        result = self._result({"landings": []})
        for each in landings:
            longest = max(200, self._client.room // (3 * len(landings)))
            result.data["landings"].append(fields := shortened(each, longest))
            result.say(f"{each.handle} {each.result}" + (f" on {each.branch}." if each.commit else "."))
            if each.error:
                result.fail(fields["error"])
            if each.warnings:
                result.quote("\n".join(fields["warnings"]))
        return result

    async def stop(self, run: str) -> ToolReply:
        await (child := await self._session.get(run)).stop()
        return self._done(child.handle, "stopped")

    async def resume(self, run: str, **options: Any) -> ToolReply:
        await (child := await self._session.get(run)).resume(**options)
        return self._done(child.handle, "resumed")

    def _result(self, data: dict[str, Any]) -> ToolReply:
        return ToolReply(self._client, data)

    def _done(self, handle: str, done: str, **more: object) -> ToolReply:
        return self._result({"handle": handle, "result": done, **more}).say(f"{handle} {done}.")


def _summary(status: Status) -> str:
    last = f", last turn {status.outcome}" if status.outcome else ""
    return f"{named(status.handle, status.name)} is {status.state}{last}, ${status.usage.cost:.2f}."


def _warned(result: ToolReply, warnings: Sequence[str]) -> ToolReply:
    if warnings:
        result.data["warnings"] = shortened(warnings)
        result.say("There are warnings.").quote("\n".join(result.data["warnings"]))
    return result
