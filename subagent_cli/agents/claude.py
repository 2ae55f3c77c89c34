"""The plugin for Claude Code. Claude loads one from its folder of skills by itself, so no setting is touched."""

import json
import os
import shlex
from contextlib import suppress

from ..core.errors import InputError, SubagentError
from ..pi.registration import MARK, install_skill, is_ours, remove_skill, skill_text, write_ours
from ..store.files import read_file, remove
from ..system.caller import Caller
from .programs import run_agent

WAKE = 75
"""The exit status of `subagent hook` that wakes the model. Claude's own is 2, which a usage error would give too."""
_PLUGIN_ID = "subagent@skills-dir"
_LONGEST_WAIT = 2_000_000  # Seconds: about the most that Node's timers can hold.


def is_registered(caller: Caller) -> bool:
    return os.path.exists(f"{caller.claude_plugin}/hooks/hooks.json")


def register(caller: Caller, command: str) -> None:
    folder = caller.claude_plugin
    if command == f"{folder}/bin/subagent":
        command = _command(caller)
    files = _files(caller, command)
    for name in ("SKILL.md", *files):
        is_ours(f"{folder}/{name}")
    install_skill(caller, os.path.dirname(folder))
    for name, content in files.items():
        write_ours(f"{folder}/{name}", content)
        if content.startswith(b"#!"):
            os.chmod(f"{folder}/{name}", 0o700)


def unregister(caller: Caller) -> None:
    """Whatever else the person keeps in that folder stays."""
    folder = caller.claude_plugin
    paths = [path for name in reversed(_files(caller, "")) if is_ours(path := f"{folder}/{name}")]
    is_ours(f"{folder}/SKILL.md")
    for path in paths:
        remove(path)
        with suppress(OSError):
            os.rmdir(os.path.dirname(path))
    remove_skill(caller, os.path.dirname(folder))


def problem(caller: Caller) -> str | None:
    folder = caller.claude_plugin
    try:
        if not os.access(command := _command(caller), os.X_OK):
            return f"{folder} runs {command}, which is gone"
        wanted = {**_files(caller, command), "SKILL.md": skill_text()}
        if any(read_file(f"{folder}/{name}") != content for name, content in wanted.items()):
            return f"{folder} was set up by another version, or for another state folder"
    except (OSError, ValueError, IndexError):
        return f"{folder} is incomplete"
    try:
        plugins = json.loads(run_agent(caller, "claude", "plugin", "list", "--json"))
    except InputError:
        return None  # An editor or the desktop app may bring its own Claude.
    except (SubagentError, ValueError) as error:
        return f"Claude Code could not list its plugins: {error}"
    if not any(each.get("id") == _PLUGIN_ID and each.get("enabled") for each in plugins):
        return f"Claude Code does not load the plugin; update it, or run `claude plugin enable {_PLUGIN_ID}`"
    return None


def _command(caller: Caller) -> str:
    """The one with which it was set up."""
    return shlex.split(os.fsdecode(read_file(f"{caller.claude_plugin}/bin/subagent")), comments=True)[1]


def _files(caller: Caller, command: str) -> dict[str, bytes]:
    """The hooks come last, since they switch it on."""
    mark, program, quote = MARK.decode(), shlex.quote(command), shlex.quote
    usual = "|".join(["", *(caller.env.get(name, "") for name in ("SUBAGENT_HOME", "XDG_STATE_HOME"))])
    script = f"""#!/bin/sh
# {mark}. A conversation that has no runs is spared the start of Python.
[ "$SUBAGENT_SESSION|$SUBAGENT_HOME|$XDG_STATE_HOME" = {quote(usual)} ] &&
    [ ! -d {quote(f"{caller.home.path}/sessions/")}"$CLAUDE_CODE_SESSION_ID" ] && exit 0
[ -x {program} ] || exit 0
{program} hook "$1"
case $? in 0) ;; {WAKE}) exit 2 ;; *) exit 1 ;; esac
"""
    hook = '"${CLAUDE_PLUGIN_ROOT}/hooks/run"'
    now: dict[str, object] = {"hooks": [{"type": "command", "command": f"{hook} claude-now"}]}
    words = {"rewakeMessage": "From subagent:", "rewakeSummary": "A subagent has reported"}
    waiting = {"type": "command", "command": f"{hook} claude-later", "asyncRewake": True, "timeout": _LONGEST_WAIT}
    later: dict[str, object] = {"hooks": [waiting | words]}
    hooks = {event: [later] for event in ("SessionStart", "Stop", "StopFailure")}
    hooks |= {event: [now] for event in ("UserPromptSubmit", "SessionEnd")}
    # Escape ends a turn with no hook at all, so one must be waiting from the spawn on.
    after_tool = [now, later | {"matcher": "Bash|mcp__subagent__.*"}]
    hooks |= dict.fromkeys(("PostToolUse", "PostToolUseFailure"), after_tool)
    about = {"name": "subagent", "description": f"Delegate to Pi agents. {mark}.", "skills": ["./"]}
    texts = {
        "bin/subagent": f'#!/bin/sh\n# {mark}.\nexec {program} "$@"\n',
        "hooks/run": script,
        ".claude-plugin/plugin.json": json.dumps(about, indent=2),
        "hooks/hooks.json": json.dumps({"description": mark, "hooks": hooks}, indent=2),
    }
    return {name: os.fsencode(text) for name, text in texts.items()}
