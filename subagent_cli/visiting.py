"""Putting a person's terminal on a child's screen."""

import os
import subprocess
import sys

from libtmux import Server

from .core.errors import InputError, RunError
from .feed import Feed
from .resuming import wake
from .store.journal import Journal
from .store.paths import RunFolder


def attach(run: RunFolder) -> None:
    """Inside the run's own tmux server, switch to it and return. Elsewhere, attach until the person detaches."""
    inside = os.environ.get("TMUX", "").rsplit(",", 2)[0]
    if not inside and not sys.stdin.isatty():
        raise InputError(f"attach needs a terminal; for the answer alone, run `subagent wait {run.handle}`")
    wake(run, visit=True)
    with Feed() as feed:
        if feed.follow(run):
            feed.wait()  # A new worker speaks once it has recorded its server.
    socket = Journal(run).refresh().tmux_socket
    server, target = Server(socket_path=socket), f"={run.tmux_session}"
    if not socket or not server.has_session(run.tmux_session):
        raise RunError(f"{run.handle} has no tmux session; run `subagent resume {run.handle}`")
    if inside and os.path.realpath(inside) == os.path.realpath(socket):
        if (switched := server.cmd("switch-client", target=target)).returncode:
            raise RunError(f"tmux could not switch to {run.handle}: {' '.join(switched.stderr)}")
        return
    # libtmux captures the output of its calls, and this one needs the terminal.
    outside = {name: value for name, value in os.environ.items() if name != "TMUX"}
    if subprocess.run(["tmux", "-u", "-S", socket, "attach", "-t", target], env=outside).returncode:
        raise RunError(f"tmux could not attach to {run.handle}")
