"""The table of commands. Only the one that is asked for is imported and built."""

import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from ..api.session import Session
from ..core.errors import InputError
from .parameters import SessionName

# Each command is the function of its name in the module given here.
_COMMANDS = {
    "spawn": "spawn",
    "send": "send",
    "wait": "wait",
    "status": "status",
    "list": "status",
    "logs": "logs",
    "top": "top",
    "attach": "control",
    "rename": "control",
    "abort": "control",
    "stop": "control",
    "resume": "control",
    "rm": "control",
    "prune": "control",
    "batch": "batch",
    "budget": "report",
    "report": "report",
    "diff": "worktree",
    "apply": "worktree",
    "land": "land",
    "goal": "goal",
    "approve": "approve",
    "deny": "approve",
    "roles": "roles",
    "watch": "watch",
    "setup": "setup",
    "doctor": "doctor",
}

_HELP = """Run Pi coding agents as children, each in a detached tmux session.

\b
Examples:
  subagent spawn --name review "Review the current diff"
  subagent send review "Focus on error handling"
  subagent wait review > report.md
  subagent rm review
"""
_MARKUP: typer.core.MarkupMode = "rich" if sys.stdout and sys.stdout.isatty() else None
_NOT_AN_OPTION = "\0"  # No real argument can hold this.


class _Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Plain help has the same groups as that on a terminal."""
        groups: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                title = getattr(parameter, "rich_help_panel", None) or f"{parameter.param_type_name.title()}s"
                groups.setdefault(title, []).append(record)
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(records)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Text such as `-v is broken` or `- item` is never an option, since no option's name holds a space."""
        marked = [_NOT_AN_OPTION * (arg[:1] == "-" and len(arg.partition("=")[0].split()) > 1) + arg for arg in args]
        rest = super().parse_args(ctx, marked)
        short = {flag for each in self.params if not getattr(each, "is_flag", False) for flag in each.opts}
        for word in ctx.params.get("words") or ():
            if word[:1] == _NOT_AN_OPTION and word[1:3] in short and not word[3].isspace() and "--" not in args:
                raise InputError(f"{word[1:]!r} may be an option or text; put a space after {word[1:3]}, or -- first")
        ctx.params = {name: _unmarked(value) for name, value in ctx.params.items()}
        return rest


def _unmarked(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_unmarked(each) for each in value]
    return value.removeprefix(_NOT_AN_OPTION) if isinstance(value, str) else value


class _LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _COMMANDS:
            self.commands = dict.fromkeys(_COMMANDS, self)  # Typer suggests the nearest of these names.
            return None
        module = import_module(f"{__package__}.{_COMMANDS[cmd_name]}")
        single = typer.Typer(add_completion=False, rich_markup_mode=_MARKUP)
        single.command(cmd_name, cls=_Command)(getattr(module, f"{cmd_name}_command"))
        return typer.main.get_command(single)


app = typer.Typer(
    cls=_LazyGroup,
    help=_HELP,
    rich_markup_mode=_MARKUP,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"subagent {version('subagent-cli')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    ctx: typer.Context,
    session: SessionName = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    if session is not None:
        ctx.default_map = {name: {"session": Session(session).name} for name in _COMMANDS}
