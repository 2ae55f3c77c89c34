"""Arguments and options that several commands share."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from ..api.run import Run
from ..api.session import Session
from ..core.errors import InputError
from ..store.files import MIB, decode_text


def _complete_run(ctx: typer.Context, incomplete: str) -> list[tuple[str, str]]:
    session = Session(ctx.params.get("session"))
    statuses = session.statuses(all_sessions=not session.is_named)
    handles = [(status.handle, status.state) for status in statuses]
    names = [(status.name, status.state) for status in statuses if status.name and status.session == session.name]
    return [choice for choice in handles + names if choice[0].startswith(incomplete)]


Handle = Annotated[str, typer.Argument(metavar="RUN", help="A handle or a name.", autocompletion=_complete_run)]
Handles = Annotated[
    list[str] | None, typer.Argument(metavar="RUN...", help="Handles or names.", autocompletion=_complete_run)
]
SessionName = Annotated[
    str | None,
    typer.Option("--session", metavar="NAME", help="The owner of runs: SUBAGENT_SESSION, PI_SESSION_ID or `shell`."),
]
AllSessions = Annotated[bool, typer.Option("--all-sessions", help="The runs of every session.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Files = Annotated[
    list[str] | None, typer.Option("--file", "-f", metavar="PATH", help="Add a text file or an image. Repeatable.")
]
Timeout = Annotated[
    str | None,
    typer.Option(metavar="DURATION", help="Stop waiting after, say, 90s or 10m, and exit 124. The child works on."),
]


Rebind = Annotated[bool, typer.Option("--rebind", help="Accept that the folder is now on another branch.")]
All = Annotated[bool, typer.Option("--all", help="Every run of this session.")]


def _limit(metavar: str, help: str) -> object:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Limits")


MaxCost = Annotated[float | None, _limit("DOLLARS", "For the whole run.")]
MaxTotalTokens = Annotated[int | None, _limit("N", "For the whole run, cached and input tokens included.")]
MaxTime = Annotated[str | None, _limit("DURATION", "Of work, for each turn.")]
MaxSteps = Annotated[int | None, _limit("N", "Model requests, for each turn.")]
RetryFor = Annotated[str | None, _limit("DURATION", "Wait so long for a provider's limit or outage to pass.")]
Fallbacks = Annotated[list[str] | None, _limit("ID", "Go on with this model if the last one fails. Repeatable.")]


def all_runs(session: Session, names: Sequence[str] | None) -> list[Run]:
    """What `--all` means."""
    if names:
        raise InputError("give runs or --all, not both")
    if not session.is_named:
        raise InputError(
            "--all needs a named session, since all terminals share `shell`; give --session shell if meant"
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
