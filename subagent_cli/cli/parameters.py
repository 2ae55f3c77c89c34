"""Arguments and options that several commands share."""

import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from ..api.run import Run
from ..api.session import Session
from ..core.errors import InputError
from ..store.files import MIB, decode_text
from . import completion

MOST_USED = "Most used"
"""The heading of the options that come first in a long help."""

Handle = Annotated[str, typer.Argument(metavar="RUN", help="The run's name or handle.", autocompletion=completion.runs)]
Handles = Annotated[
    list[str] | None,
    typer.Argument(metavar="RUN...", help="The runs' names or handles.", autocompletion=completion.runs),
]
SessionName = Annotated[
    str | None,
    typer.Option(
        "--session",
        metavar="NAME",
        help="The group that the runs belong to. By default $SUBAGENT_SESSION, the parent agent's, or `shell`.",
        autocompletion=completion.sessions,
    ),
]
AllSessions = Annotated[bool, typer.Option("--all-sessions", help="Include the runs of every session.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Raw = Annotated[bool, typer.Option("--raw", help="On a terminal, print answers as written, not as rendered Markdown.")]
Files = Annotated[
    list[str] | None, typer.Option("--file", "-f", metavar="PATH", help="Attach a text file or an image. Repeatable.")
]
Timeout = Annotated[
    str | None,
    typer.Option(
        metavar="DURATION", help="Stop waiting after, say, 90s or 10m, and exit 124. The child keeps working."
    ),
]
Rebind = Annotated[bool, typer.Option("--rebind", help="Go ahead although the folder is now on another git branch.")]
All = Annotated[bool, typer.Option("--all", help="Every run of this session.")]


def switch(flags: str, help: str) -> Any:
    """The default of a command's parameter that is off unless one of these flags is given."""
    return typer.Option(False, *flags.split(), help=help)


def option(metavar: str, help: str, default: object = None) -> Any:
    """The default of a command's parameter that takes a value. Its flag is the parameter's name."""
    return typer.Option(default, metavar=metavar, help=help)


def argument(metavar: str, help: str) -> Any:
    """The default of a command's argument that may be left out."""
    return typer.Argument(None, metavar=metavar, help=help)


def all_runs(session: Session, names: Sequence[str] | None) -> list[Run]:
    """What `--all` means."""
    if names:
        raise InputError("give runs or --all, not both")
    if not session.is_named:
        latest = f" The latest plan here has --session {plan.name}." if (plan := session.latest_plan()) else ""
        raise InputError(
            "--all needs a named session, because every terminal shares the default one. "
            f"Give --session NAME, or --session shell if you do mean the default.{latest}"
        )
    return session.runs()


def read_prompts(words: Sequence[str], prompts: Sequence[str] = ()) -> list[str]:
    """Bare words make one prompt. Standard input is read only for an explicit `-`."""
    from ..request.message import TEXT_LIMIT

    text = [word for word in words if word != "-"]
    found = [*([" ".join(text)] if text else []), *(word for word in words if word == "-"), *prompts]
    if found.count("-") > 1:
        raise InputError("standard input can be read only once; give - once")
    if "-" in found:
        data = sys.stdin.buffer.read(TEXT_LIMIT + 1) if sys.stdin else b""
        if len(data) > TEXT_LIMIT:
            raise InputError(f"standard input is over the limit of {TEXT_LIMIT // MIB} MiB")
        if not (piped := decode_text(data, "standard input")).strip():
            raise InputError("standard input is empty")
        found[found.index("-")] = piped
    return found
