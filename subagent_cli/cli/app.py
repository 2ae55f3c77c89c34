"""The table of commands. Only the one that is asked for is imported and built."""

import sys
from functools import cache
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from ..api.session import Session
from ..core.errors import InputError
from ..system.caller import PROCESS
from .parameters import MOST_USED, SessionName

# Each command is the function of its name in the module given here.
_DAILY = {
    "Run a plan": {"batch": "batch", "report": "report", "top": "top"},
    "Work with one child": {"spawn": "spawn", "send": "send", "wait": "wait", "attach": "control", "list": "status"},
    "Take a child's code": {"diff": "worktree", "apply": "worktree", "land": "land"},
    "Stop, retry and clear up": dict.fromkeys(["stop", "resume", "rm", "prune"], "control"),
    "Set up": {"setup": "setup", "doctor": "doctor"},
}
_OTHERS = {
    "Look closer": {"status": "status", "logs": "logs", "watch": "watch"},
    "Steer": {"budget": "budget", "goal": "goal", "abort": "control", "rename": "control"},
    "Permit": {"approve": "approve", "deny": "approve", "grants": "grants", "accept": "accept"},
    "Extend": {"roles": "roles", "mcp": "parents"},
}
_COMMANDS = {name: module for group in (_DAILY | _OTHERS).values() for name, module in group.items()}
_HIDDEN = {"hook": "parents"}
_ALIASES = {"ls": "list"}

_HELP = "Run Pi coding agents in the background. `subagent help COMMAND` shows examples and options."
_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
_NOT_AN_OPTION = "\0"  # No real argument can hold this.


class _Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                title = getattr(parameter, "rich_help_panel", None) or f"{parameter.param_type_name.title()}s"
                groups.setdefault(title, []).append(record)
        if MOST_USED in groups:
            groups = {"Arguments": [], MOST_USED: []} | groups
            groups["Other options"] = groups.pop("Options")
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(records)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Text such as `-v is broken` or `- item` is never an option, since no option's name holds a space."""
        rest = super().parse_args(ctx, [*map(_marked, args)])
        short = {flag for each in self.params if not getattr(each, "is_flag", False) for flag in each.opts}
        for word in ctx.params.get("words") or ():
            if word[:1] == _NOT_AN_OPTION and word[1:3] in short and not word[3].isspace() and "--" not in args:
                raise InputError(f"{word[1:]!r} may be an option or text; put a space after {word[1:3]}, or -- first")
        ctx.params = {name: _unmarked(value) for name, value in ctx.params.items()}
        return rest


def _marked(word: str) -> str:
    has_space = len(word.partition("=")[0].split()) > 1
    return _NOT_AN_OPTION + word if word.startswith("-") and has_space else word


def _unmarked(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_unmarked(each) for each in value]
    return value.removeprefix(_NOT_AN_OPTION) if isinstance(value, str) else value


class _LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(_COMMANDS)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for title, names in _DAILY.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{name:6}", self.get_command(ctx, name).get_short_help_str(99)) for name in names]
                )
        with formatter.section("Other commands"):
            formatter.write_dl([(title, ", ".join(names)) for title, names in _OTHERS.items()])
        with formatter.section("Options"):
            formatter.write_dl([record for each in self.get_params(ctx) if (record := each.get_help_record(ctx))])

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args[:1] == ["help"]:
            args = [*args[1:2], "--help"] if args[1:2] != ["help"] else ["--help"]
        elif not args and not ctx.resilient_parsing:
            print(ctx.get_help(), file=sys.stderr)
            raise SystemExit(2)
        return super().parse_args(ctx, args)

    def _main_shell_completion(self, *arguments: Any, **options: Any) -> None:
        if "_SUBAGENT_COMPLETE" in PROCESS.env:
            from .shells import quote_for_shells

            quote_for_shells()
        super()._main_shell_completion(*arguments, **options)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if not (command := _command(cmd_name)):
            self.commands = dict.fromkeys(_COMMANDS, self)  # Typer suggests the nearest of these names.
        return command


def run(arguments: list[str]) -> int:
    """Returns the exit status. The group of all commands is built only if the first word names none of them."""
    if arguments and (command := _command(arguments[0])):
        status = command.main(arguments[1:], f"subagent {arguments[0]}", standalone_mode=False, **_SETTINGS)
    else:
        status = app(arguments, prog_name="subagent", standalone_mode=False)
    return int(status or 0)


@cache
def _command(word: str) -> Any:
    command = _ALIASES.get(word, word)
    if not (module := _COMMANDS.get(command) or _HIDDEN.get(command)):
        return None
    single = typer.Typer(add_completion=False, rich_markup_mode=None)
    single.command(command, cls=_Command)(getattr(import_module(f"{__package__}.{module}"), f"{command}_command"))
    return typer.main.get_command(single)


app = typer.Typer(
    cls=_LazyGroup,
    help=_HELP,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings=_SETTINGS,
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
        ctx.default_map = {name: {"session": Session(session).name} for name in (*_COMMANDS, *_ALIASES)}
