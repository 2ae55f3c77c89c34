"""Printing. Results go to stdout and all else to stderr; colour appears only on a terminal."""

from __future__ import annotations

import io
import json
import os
import re
import sys
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, TextIO

from ..core.calls import named
from ..core.display import cents, exact_dollars, shown
from ..core.errors import InputError, SubagentError, WaitTimeoutError
from ..store.journal import Journal
from ..system.caller import PROCESS

if TYPE_CHECKING:
    from ..results.records import Removal
    from ..results.types import Request, Status

STATE_COLOURS = {
    "queued": "blue",
    "starting": "cyan",
    "busy": "cyan",
    "blocked": "yellow",
    "idle": "green",
    "interrupted": "yellow",
    "stopped": "dim",
    "failed": "red",
}


def prepare() -> None:
    for name in ("stdout", "stderr"):
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace", write_through=False)
        else:
            setattr(sys, name, io.StringIO())  # It was closed.


def paint(text: str, colour: str, stream: TextIO | None = None) -> str:
    if not (stream or sys.stdout).isatty() or PROCESS.env.get("NO_COLOR"):
        return text
    import typer

    return typer.style(text, dim=True) if colour == "dim" else typer.style(text, fg=colour)


def result(text: str) -> None:
    print(shown(text) if sys.stdout.isatty() else text, flush=True)


def emit(value: object) -> None:
    """One line of JSON."""
    print(json.dumps(value, default=vars), flush=True)


def hint(text: str) -> None:
    print(paint(shown(text), "dim", sys.stderr), file=sys.stderr)


def error(text: str) -> None:
    print(paint("error:", "red", sys.stderr), shown(_with_name(text)), file=sys.stderr)


def _with_name(text: str) -> str:
    """An error that speaks of a run by its handle alone, outside a path or a command, also gets its name."""
    if found := re.match(r"((?:[^`\n]*? )??)([0-9a-f]{6})(?=[ :,;]|$)", text):
        with suppress(SubagentError):
            name = (run := PROCESS.home.find(found[2])) and Journal(run).refresh().name
            if name and named(found[2], name) not in text and f"{found[2]} {name}" not in text:
                return f"{found[1]}{name} {text[found.end(1) :]}"
    return text


def warning(cause: object) -> None:
    print(paint("warning:", "yellow", sys.stderr), shown(str(cause)), file=sys.stderr)


def exit_status(error: SubagentError) -> int:
    if isinstance(error, WaitTimeoutError):
        return 124
    return 2 if isinstance(error, InputError) else 1


def folder_of(status: Status) -> str:
    """A worktree's own path says nothing, so its run has that of its repository."""
    return with_tilde(status.repository or status.cwd)


@cache
def with_tilde(path: str) -> str:
    home = os.path.realpath(PROCESS.expand("~"))
    return f"~{path.removeprefix(home)}" if f"{path}/".startswith(f"{home}/") else path


def dollars(cost: float) -> str:
    return cents(cost) if sys.stdout.isatty() else exact_dollars(cost)


def exact_call(request: Request) -> str:
    """On one line, with every invisible character spelt out."""
    text = json.dumps(request.input, ensure_ascii=False)
    return f"{request.tool} {''.join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)}"


def kept_hint(removal: Removal, kept: str = "kept") -> None:
    parts = {"the worktree": removal.kept_worktree, "the branch": removal.kept_branch}
    if names := " and ".join(f"{what} {name}" for what, name in parts.items() if name):
        warning(f"{kept} {names}, {removal.kept_because}")


def stop_hint(handle: str) -> None:
    hint(f"Use `subagent stop {handle}` to stop this subagent when it is no longer needed.")


def unblock_hint(status: Status) -> str:
    if status.question:
        return f'Answer with `subagent send {status.handle} "ANSWER"`.'
    if status.request:
        which = f"{status.handle} --request {status.request.id}"
        return f"To allow it: subagent approve {which}\nTo refuse it: subagent deny {which}"
    return f"A person can answer with `subagent attach {status.handle}`."
