"""What the bridge is told as Pi starts, and what is checked of a Pi that has started."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..core.commits import CLOSING, OPENING
from ..core.decisions import ASK_TOOL
from ..core.errors import RunError
from ..core.permissions import BUILT_IN_TOOLS
from ..core.settings import Settings
from ..core.values import dotted, version_of
from . import needs
from .command import INSTALL_PI, OLDEST_PI
from .tools import LISTING_TOOLS, READING_TOOLS, can_write, guarded_tools

COMMIT_REF, SNAPSHOT_REF = "refs/subagent/commit", "refs/subagent/snapshot"
"""In a child's own repository, these name the user's commit, and that with the user's uncommitted work."""
SENT_BACK_REF = "refs/subagent/sent-back"
"""This names its work as `land --fix` gave it back."""


class Briefing(NamedTuple):
    """What a child is told of its worktree."""

    has_snapshot: bool = False
    """It began with the user's uncommitted work as a commit."""
    subjects: Sequence[str] = ()
    is_check_broken: bool = False


def check_version(version: str) -> None:
    if version_of(version) < OLDEST_PI:
        raise RunError(f"Pi {version} is too old; get {dotted(OLDEST_PI)} or newer with `{INSTALL_PI}`")


def bridge_setup(settings: Settings, *, models: bool, briefing: Briefing) -> dict[str, Any]:
    asked = {tool.lower() for tool in settings.all_asked}
    users_commit = COMMIT_REF if briefing.has_snapshot else None
    return {
        "tools": settings.access.tools,
        "awaited": _awaited(settings),
        "built_on": SNAPSHOT_REF if settings.order.merges else users_commit,
        "models": models or bool(settings.models.fallback_model),
        "can_ask": settings.access.can_ask,
        "addition": "\n\n".join(_additions(settings, briefing)),
        "skills": settings.resources.skills,
        "spawns": settings.family.depth > 1,
        "located": [*guarded_tools(settings), *(tool for tool in (*READING_TOOLS, "write") if tool in asked)],
        "screened": LISTING_TOOLS if settings.access.hide_ignored else (),
    }


def _awaited(settings: Settings) -> dict[str, float]:
    """For how many seconds each tool may be late. A role's may well never come, and every start would wait for it."""
    seconds = dict.fromkeys(settings.access.tools or (), 3.0 if settings.access.tools_optional else 5.0)
    seconds |= {tool: 15.0 for tool in seconds if tool.startswith("mcp__")}
    seconds |= {tool: 5.0 for tool in settings.access.ask if not (tool.startswith("mcp__") or settings.family.parent)}
    return {tool.lower(): wait for tool, wait in seconds.items() if tool.lower() not in BUILT_IN_TOOLS}


def _additions(settings: Settings, briefing: Briefing) -> Iterator[str]:
    """For the system prompt: the role, and what the child is held to, so that it need not find out by failing.

    The bridge adds them, since `--append-system-prompt` would displace the user's own APPEND_SYSTEM.md.
    """
    if settings.resources.instructions and not settings.resources.replace_prompt:
        yield settings.resources.instructions
    if settings.worktree:
        yield (
            "This git repository is your own copy of the user's. Your work is what you have changed in its files when "
            "you answer, committed or not. What you leave in a stash or on another branch does not count."
        )
        yield "Others work on this machine too. For a server, use $PORT or one of the nine ports after it."
        if can_write(settings.access.tools):
            yield _about_its_commit(settings, briefing.subjects)
    if sandbox := settings.sandbox:
        hosts = f"only these hosts, through its HTTP proxy: {' '.join(sandbox.allow_host)}"
        writable = ", ".join(["your folder", "/tmp", *sandbox.allow_write])
        yield (
            f"Your tools run in a sandbox. They can write only {writable}, "
            f"cannot read the user's home folder, and can reach {hosts if sandbox.allow_host else 'no network'}. "
            "Do not try to get around it: say in your answer what you lacked."
        )
    if settings.order.merges:
        yield f"You build on other subagents' work, which your worktree holds. To see it, diff against {SNAPSHOT_REF}."
    elif briefing.has_snapshot:
        yield f"The user's uncommitted changes are a commit here. To see them, run `git diff {COMMIT_REF}`."
    if settings.access.only_write:
        yield f"You may write only these paths (gitignore patterns): {' '.join(settings.access.only_write)}"
    if settings.access.can_ask:
        yield f"If you cannot go on without an answer, call `{ASK_TOOL}`. A question in your reply reaches nobody."
    if briefing.is_check_broken:
        yield (
            f"The project's check already fails on the commit that you start from: {settings.verification.check}\n"
            "Add no failure. Leave those that are there, unless your task is to mend them."
        )
    elif settings.verification.check:
        yield f"Your work is accepted only if this command then succeeds in your folder: {settings.verification.check}"
        yield "It must also succeed with the existing tests and their settings as they are now. You may add to them."
    if settings.verification.review:
        yield "A reviewer will then read your changes and your answer."
    if settings.verification.schema:
        yield f"Your final reply must be nothing but JSON that fits this JSON Schema:\n{settings.verification.schema}"


def _about_its_commit(settings: Settings, subjects: Sequence[str]) -> str:
    """The message comes with the answer, so that it costs no request."""
    how = f"End your final answer with that commit's message, between a line {OPENING} and a line {CLOSING}."
    if settings.verification.schema:
        how = "To give it a message, commit your work."
    examples = "".join(f"\n  {subject}" for subject in subjects)
    return (
        f"Your work, if you change any file, becomes one commit. {how} Write a subject of up to 72 characters, a blank "
        "line, and a short body that says what has changed and why. Describe all the work, and not only your last fix."
        + (f" Keep to the style of this repository's subjects:{examples}" if subjects else "")
    )


def check_ready(settings: Settings, facts: dict[str, Any]) -> str | None:
    """Raise if this Pi cannot do the work as it was asked for. Returns what is worth a notice."""
    lacks = facts["lacks"]
    if needed := [name for name in lacks if name in needs.needed_by(settings)]:
        raise RunError(f"{needs.explained(needed)}; {needs.fix_for(lacks)}, and spawn the task again")
    missing = ", ".join(tool for tool in settings.access.tools or () if tool not in facts["tools"])
    if missing and not settings.access.tools_optional:
        raise RunError(f"Pi has no tool named {missing}")
    known = {tool.lower() for tool in (*facts["tools"], *BUILT_IN_TOOLS)}
    unguarded = [tool for tool in settings.all_asked if tool.lower() not in known]
    if facts["model"] is None:
        raise RunError("Pi has no model to use: no API key or login was found; run `pi` and use /login")
    # A misspelt name would leave the real tool unguarded. The config's may be for extensions that this run lacks.
    typos = [tool for tool in unguarded if tool not in settings.config.config_ask and not tool.startswith("mcp__")]
    if typos and not settings.family.parent:
        raise RunError(f"--ask names {', '.join(typos)}, but Pi has no such tool")
    model, is_unpriced = facts["model"], settings.limits.max_cost and not facts["priced"]
    noticed = [name for name in lacks if name != "Node"]
    notices = {
        f"{needs.explained(noticed)}; {needs.fix_for(lacks)}": noticed,
        f"Pi does not list the model {model}, so that name goes to the provider unchanged": not facts["listed"],
        f"dropped the role's tools that Pi does not have: {missing}": missing,
        f"approval is asked for tools that Pi does not have: {', '.join(unguarded)}": unguarded,
        f"Pi knows no price for {model}, so --max-cost may never be reached": is_unpriced,
    }
    return "; ".join(notice for notice, applies in notices.items() if applies) or None
