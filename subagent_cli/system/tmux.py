"""Calls to tmux. User text reaches it only through `window_name`, and every call but a visit has a timeout."""

import os
import re
import subprocess
import time
from contextlib import suppress
from typing import NamedTuple

from ..core.errors import InputError, RunError, SubagentError
from . import clock, tmux_environment
from .caller import Caller

INSTALL_TMUX = "install it with `apt install tmux` or `brew install tmux`"

_TIMEOUT = 10.0
_ATTEMPTS = 8
_FACTS = ("pane_pid", "pane_id", "pane_tty", "pid", "exit-unattached", "prefix", tmux_environment.MARK, "version")
_PANE_FACTS = "".join(f"#{{{name}}} " for name in _FACTS) + "#{socket_path}"

# `new-session -d` crashes a server whose window-size is manual, so that setting is lifted for the moment.
_LIFT = ["if", "-F", "#{==:#{window-size},manual}", "set -g window-size latest ; set -g @subagent-manual 1"]
_RESTORE = ["if", "-F", "#{@subagent-manual}", "set -g window-size manual ; set -gu @subagent-manual"]
# Pi warns on its screen unless these are set. They are the whole server's, so only one that we start gets them.
_EXTEND_KEYS = [
    "if",
    "-F",
    "#{==:#{extended-keys},off}",
    "set -s extended-keys on ; set -sq extended-keys-format csi-u",
]
# When the child ends, a visitor from another session stays in tmux. One from outside leaves it, lest they land in
# another child's editor.
_ON_VISIT = "set -F -t {target} detach-on-destroy '#{{?client_last_session,off,on}}'"


class PaneAddress(NamedTuple):
    pid: int
    id: str
    terminal: str
    prefix_key: str
    socket: str
    server: str
    """Its process id, which tells it from a later server at the same socket."""


def _call(
    caller: Caller, *arguments: str, socket: str | None = None, timeout: float = _TIMEOUT
) -> subprocess.CompletedProcess[str]:
    """libtmux takes neither an environment nor a timeout, so this uses `subprocess`."""
    try:
        process = subprocess.Popen(
            ["tmux", "-u", *(["-S", socket] if socket else []), *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="surrogateescape",
            env=tmux_environment.harmless(caller.env),
            cwd="/",
        )
    except FileNotFoundError:
        raise InputError(f"tmux was not found; {INSTALL_TMUX}") from None
    deadline = clock.now() + timeout
    with process:
        try:
            while (left := deadline - clock.now()) > 0:
                with suppress(subprocess.TimeoutExpired):
                    printed = process.communicate(timeout=min(left, 1.0))
                    return subprocess.CompletedProcess(process.args, process.returncode, *printed)
        finally:
            process.kill()
    raise RunError(f"tmux did not answer within {timeout:g}s; its server may be suspended")


def require(caller: Caller) -> None:
    if not caller.which("tmux"):
        raise InputError(f"tmux was not found; {INSTALL_TMUX}")


def window_name(text: str) -> str:
    """tmux runs `#(…)` in a name and ends a command at `;`, so only letters, digits, spaces and hyphens stay."""
    return " ".join(re.sub(r"[^\w-]|_", " ", text).split())[:30].rstrip() or "subagent"


def rename_window(caller: Caller, socket: str, pane: str, title: str) -> None:
    _call(caller, "rename-window", "-t", pane, "--", window_name(title), socket=socket, timeout=1)


def start_pane(caller: Caller, session: str, title: str, command: list[str]) -> PaneAddress:
    """Run a command in a new detached session, or in a new window if a visitor's window kept the session alive.

    With no `title`, the caller names the window later.
    """
    target = f"={session}:"
    start = ["-n", "subagent", "-P", "-F", _PANE_FACTS, "--", *command]
    options = [
        *(";", "set", "-t", target, "destroy-unattached", "off"),
        *(";", "set-hook", "-t", target, "client-session-changed", _ON_VISIT.format(target=target)),
        *(";", "set", "-w", "-t", target, "remain-on-exit", "off"),
    ]
    # The short name passes by the aliases of `tmux_environment`.
    new_session = ["new-s", "-d", "-E", "-s", session, "-x", "160", "-y", "48"]
    opening = new_session
    for _ in range(_ATTEMPTS):
        result = _call(caller, *_LIFT, ";", *opening, *start, *options, ";", *_RESTORE)
        if result.returncode == 0 and result.stdout:
            facts = result.stdout.rstrip("\n").rpartition("\n")[2]
            pid, id, terminal, server, exit_unattached, prefix_key, is_ours, version, socket = facts.split(" ", 8)
            if exit_unattached in ("1", "on"):
                raise InputError(
                    "tmux has `exit-unattached on`, which ends detached sessions; turn it off in tmux.conf"
                )
            # A server's command line is that of the call which started it, so the title comes in a second one.
            settings = [*_EXTEND_KEYS, ";", *_sharing(caller, socket, session, version)] if is_ours else []
            if settings or title:
                _call(caller, *settings, "rename-window", "-t", id, "--", window_name(title), socket=socket)
            return PaneAddress(int(pid), id, terminal, prefix_key, socket, server)
        _call(caller, *_RESTORE)
        opening = ["new-window", "-t", target] if "duplicate session" in result.stderr else new_session
        time.sleep(0.02)  # The server may be leaving with its last session.
    raise RunError(f"tmux could not start a session: {result.stderr.strip()}")


def _sharing(caller: Caller, socket: str, session: str, version: str) -> list[str]:
    names = _call(caller, "show", "-gv", "update-environment", socket=socket).stdout.split()
    return tmux_environment.sharing(version, session, " ".join(name for name in names if name != "*"))


def end_session(caller: Caller, socket: str, session: str) -> None:
    """Already gone is success."""
    _call(caller, "kill-session", "-t", f"={session}", socket=socket, timeout=1)


def is_attached(caller: Caller, socket: str, session: str) -> bool:
    result = _call(caller, "display", "-p", "-t", f"={session}:", "#{session_attached}", socket=socket, timeout=1)
    return result.stdout.strip() not in ("", "0")


def screen(caller: Caller, socket: str, pane: str) -> str:
    return _call(caller, "capture-pane", "-p", "-J", "-t", pane, socket=socket, timeout=1).stdout


def server_of(caller: Caller) -> str:
    """The socket of the server inside which the caller is, if any."""
    return caller.env.get("TMUX", "").rsplit(",", 2)[0]


def server_id(caller: Caller) -> str:
    """The process id of the tmux server inside which the caller is."""
    return caller.env.get("TMUX", "").rpartition(",")[0].rpartition(",")[2]


def has_session(caller: Caller, socket: str, session: str) -> bool:
    return _call(caller, "has-session", "-t", f"={session}", socket=socket).returncode == 0


def is_running(caller: Caller, socket: str, server: str) -> bool:
    """Whether that server has a session. One that does not answer is taken to."""
    try:
        return server in _call(caller, "list-sessions", "-F", "#{pid}", socket=socket, timeout=1).stdout.split()
    except SubagentError:
        return True


def visit(caller: Caller, socket: str, session: str) -> None:
    """Inside that server, switch to the session and return. Elsewhere, attach until the person detaches."""
    if (inside := server_of(caller)) and os.path.realpath(inside) == os.path.realpath(socket):
        from libtmux import Server  # It costs more to import than the rest of a command.

        server = Server(socket_path=socket, tmux_bin=caller.which("tmux"))
        if (switched := server.cmd("switch-client", target=f"={session}")).returncode:
            raise RunError(f"tmux could not switch to {session}: {' '.join(switched.stderr)}")
        return
    # libtmux captures the output of its calls, and this one needs the terminal.
    outside = {name: value for name, value in caller.env.items() if name != "TMUX"}
    if subprocess.run(["tmux", "-u", "-S", socket, "attach", "-t", f"={session}"], env=outside).returncode:
        raise RunError(f"tmux could not attach to {session}")
