"""Checking that this machine can run children."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace

from ..agents import claude, codex
from ..core.errors import InputError, SubagentError
from ..core.values import dotted, version_of
from ..pi import bridge_files, needs
from ..pi.command import INSTALL_PI, OLDEST_PI, SKILL, agent_folder
from ..pi.registration import PACKAGE_LISTER, is_our_package, registered_folder, registration_problem
from ..request.config import Config, config_path, load_config
from ..sandbox.engine import NoSandboxError, find_engine, try_engine
from ..store import sockets
from ..store.files import make_folder, replace_file
from ..store.locks import locked
from ..system.caller import PROCESS, Caller
from ..system.git import OLDEST_GIT
from ..system.tmux import INSTALL_TMUX


@dataclass
class Finding:
    """The result of one check. One that is not `required` may fail, and children still run."""

    name: str
    ok: bool
    detail: str
    fix: str | None = None
    required: bool = True


def diagnose() -> list[Finding]:
    caller, path = PROCESS, config_path(PROCESS)
    try:
        config = load_config(caller)
        config_check = Finding("config", True, path if os.path.exists(path) else "none; defaults apply")
    except InputError as error:
        config = Config(pi=caller.env.get("SUBAGENT_PI") or "pi")
        config_check = Finding("config", False, str(error), "correct or delete that file")
    checks: list[Callable[[], Finding]] = [
        lambda: _program("tmux", ["tmux", "-V"], (3, 2), INSTALL_TMUX),
        lambda: _program("node", ["node", "--version"], (22, 19), "install Node 22.19 or newer from nodejs.org"),
        lambda: _program("pi", [config.pi, "--version"], OLDEST_PI, f"run `{INSTALL_PI}`, or set SUBAGENT_PI"),
        _git,
        lambda: _model(config.pi),
        lambda: _bridge(config.pi),
        lambda: _search_tool(caller, "rg", ["rg"], "grep", "ripgrep"),
        lambda: _search_tool(caller, "fd", ["fd", "fdfind"], "find", "fd (fd-find on Debian)"),
        lambda: config_check,
        lambda: _state_folder(caller),
        _worker,
        lambda: _extension(caller, config.pi),
        lambda: _sandbox(caller, required=config.always),
        *([lambda: _notify(caller, config.notify[0])] if config.notify else []),
    ]
    with ThreadPoolExecutor() as pool:
        others = [pool.submit(_claude, caller), pool.submit(_codex, caller)]
        return [*pool.map(lambda check: check(), checks), *filter(None, (each.result() for each in others))]


def _claude(caller: Caller) -> Finding | None:
    if not claude.is_registered(caller):
        return None
    if problem := claude.problem(caller):
        return Finding("claude", False, problem, "run `subagent setup claude`", required=False)
    return Finding("claude", True, caller.claude_plugin, required=False)


def _codex(caller: Caller) -> Finding | None:
    with suppress(InputError):  # Codex itself says what is wrong with its file.
        if entry := codex.entry(caller):
            problem, is_confined = codex.problem(caller), "--sandbox" in entry.get("args", ())
            if not problem and is_confined and not (engine := _sandbox(caller, required=False)).ok:
                return Finding("codex", False, f"its children need a sandbox: {engine.detail}", engine.fix, False)
            fine = f"{codex.config_path(caller)}; children are {'' if is_confined else 'NOT '}sandboxed"
            return Finding("codex", not problem, problem or fine, problem and "run `subagent setup codex`", False)
    return None


def _output(command: list[str]) -> str:
    try:
        result = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=60, cwd="/"
        )
    except FileNotFoundError:
        raise SubagentError(f"{command[0]} was not found") from None
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SubagentError(str(error)) from None
    if result.returncode:
        raise SubagentError(" ".join(result.stderr.split())[-300:] or f"exit status {result.returncode}")
    return result.stdout.strip()


def _program(name: str, command: list[str], oldest: tuple[int, ...], fix: str) -> Finding:
    try:
        version = _output(command)
    except SubagentError as error:
        return Finding(name, False, str(error), fix)
    if version_of(version) < oldest:
        return Finding(name, False, f"{version} is older than {dotted(oldest)}", fix)
    return Finding(name, True, version)


def _git() -> Finding:
    fix = f"for worktrees and a plan's branch, install git {dotted(OLDEST_GIT)} or newer"
    return replace(_program("git", ["git", "--version"], OLDEST_GIT, fix), required=False)


def _model(pi: str) -> Finding:
    fix = "set a provider's API key, or run `pi` and use /login"
    try:
        rows = [line.split() for line in _output([pi, "--list-models"]).splitlines()]
    except SubagentError as error:
        return Finding("model", False, str(error), "fix Pi first: `pi --list-models` must work")
    if len(rows) < 2 or rows[0][:2] != ["provider", "model"]:
        return Finding("model", False, "Pi has no model with a key or login", fix)
    return Finding("model", True, f"{len(rows) - 1} usable, such as {'/'.join(rows[1][:2])}")


def _found_by(pi: str, extension: str) -> list[str]:
    command = [pi, "--mode", "rpc", "--no-session", "--no-extensions", "-e", extension]
    return list(json.loads(_output(command).rpartition("subagent-found:")[2]))


def _bridge(pi: str) -> Finding:
    """Whether this Pi has all that a child's bridge needs."""
    try:
        lacks = _found_by(pi, bridge_files.EXAMINER)
    except (SubagentError, ValueError) as error:
        return Finding("bridge", False, f"Pi could not be examined: {error}", "fix Pi first", required=False)
    if not lacks:
        return Finding("bridge", True, "Pi has all that a child needs")
    is_required = any(name in needs.ALWAYS_NEEDED for name in lacks)
    return Finding("bridge", False, needs.explained(lacks), needs.fix_for(lacks), is_required)


def _search_tool(caller: Caller, name: str, commands: list[str], tool: str, package: str) -> Finding:
    path = os.pathsep.join([f"{agent_folder(caller)}/bin", caller.env.get("PATH", "")])
    if found := next(filter(None, (shutil.which(command, path=path) for command in commands)), None):
        return Finding(name, True, found, required=False)
    detail = f"not found; Pi's {tool} tool needs it, and downloads it only when online"
    return Finding(name, False, detail, f"install {package}", required=False)


def _state_folder(caller: Caller) -> Finding:
    path = caller.home.path
    try:
        make_folder(path)
        with tempfile.TemporaryDirectory(dir=path) as scratch:
            replace_file(f"{scratch}/probe", b"probe")
            with locked(f"{scratch}/probe"), sockets.listen(f"{scratch}/socket"):
                pass
    except OSError as error:
        advice = "make that folder writable, or set SUBAGENT_HOME; its file system needs flock and Unix sockets"
        return Finding("state", False, f"{path}: {error.strerror}", advice)
    return Finding("state", True, path)


def _worker() -> Finding:
    try:
        _output([sys.executable, "-E", "-P", "-c", "import subagent_cli.runtime.worker.worker"])
    except SubagentError as error:
        fix = "install subagent with pip or pipx; its background processes ignore PYTHONPATH"
        return Finding("python", False, str(error), fix)
    return Finding("python", True, sys.executable)


def _sandbox(caller: Caller, *, required: bool) -> Finding:
    try:
        try_engine(path := find_engine(caller))
    except NoSandboxError as error:
        return Finding("sandbox", False, error.cause, error.fix, required)
    return Finding("sandbox", True, path, required=required)


def _notify(caller: Caller, command: str) -> Finding:
    if found := caller.which(command):
        return Finding("notify", True, found, required=False)
    return Finding("notify", False, f"{command} was not found", "correct `notify` in the config", required=False)


def _pi_package(pi: str) -> str | None:
    """Where `pi install` has put ours. Behind a wrapper that adds flags, `pi list` would be a prompt."""
    with suppress(SubagentError, ValueError):
        return next(filter(is_our_package, _found_by(pi, PACKAGE_LISTER)), None)
    return None


def _extension(caller: Caller, pi: str) -> Finding:
    if not os.path.exists(SKILL):
        return Finding("extension", False, f"the skill {SKILL} is missing", "reinstall subagent")
    if not os.path.exists(registered_folder(caller)) and (package := _pi_package(pi)):
        if caller.which("subagent"):
            return Finding("extension", True, package, required=False)
        fix = "put it there, as with `pipx ensurepath`, or run `subagent setup`"
        return Finding("extension", False, "Pi's package needs `subagent` on the PATH", fix, required=False)
    if problem := registration_problem(caller):
        return Finding("extension", False, problem, "run `subagent setup`", required=False)
    return Finding("extension", True, registered_folder(caller), required=False)
