"""What Tab offers."""

from contextlib import suppress

import typer

from ..api.session import Session
from ..core.calls import one_line, printable
from ..core.errors import SubagentError


def runs(ctx: typer.Context) -> list[tuple[str, str]]:
    with suppress(SubagentError):
        session = Session(ctx.params.get("session") or ctx.find_root().params.get("session"))
        statuses = session.statuses(all_sessions=not session.is_named)
        plan = None if session.is_named else session.latest_plan()
        usable = [
            each for each in statuses if each.session in (session.name, plan and plan.name) or ctx.info_name != "rm"
        ]
        words = [*((each.handle, each) for each in statuses), *((each.name, each) for each in usable if each.name)]
        return list({word: _about(f"{each.state}: {each.task}") for word, each in words}.items())
    return []


def roles(ctx: typer.Context) -> list[tuple[str, str]]:
    with suppress(SubagentError):
        found = Session().roles(ctx.params.get("cwd"))
        return [(role.name, _about(role.description)) for role in found if role.enabled and not role.error]
    return []


def sessions() -> list[str]:
    with suppress(SubagentError):
        return sorted({each.session for each in Session().statuses(all_sessions=True) if each.session.isprintable()})
    return []


def _about(text: str) -> str:
    """Typer reads square brackets as markup."""
    return printable(one_line(text, 60)).replace("[", "(").replace("]", ")")
