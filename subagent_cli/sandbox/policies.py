"""A run's sandbox: what it allows, and whether it can be had."""

import os
import sys
from collections.abc import Sequence

from ..core.errors import InputError
from ..core.paths import is_within
from ..core.settings import Settings
from ..pi.command import agent_folder
from ..pi.packages import loaded_paths
from ..system.caller import Caller
from ..system.git import Git, NoGitError
from .box import Policy
from .engine import ISOLATION, find_engine, try_engine
from .repository import show_objects
from .toolchains import Toolchains, show_system
from .view import View

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_SOCKETS = ("SSH_AUTH_SOCK", "DOCKER_HOST", "XDG_RUNTIME_DIR", "GNUPGHOME")


def policy_of(caller: Caller, settings: Settings) -> Policy:
    sandbox = settings.in_sandbox
    allowed = (sandbox.allow_read, sandbox.allow_write, sandbox.allow_host, sandbox.pass_env)
    return Policy(sandbox.bwrap, settings.root, settings.repository, caller.expand("~"), _secrets(caller), *allowed)


def with_engine(caller: Caller, settings: Settings) -> Settings:
    """Call this before each new worker. It raises unless the run can be confined as it is."""
    settings = settings._replace(sandbox=settings.in_sandbox._replace(bwrap=find_engine(caller)))
    check_folders(caller, settings)
    try_engine(settings.in_sandbox.bwrap)
    return settings


def confined_git(caller: Caller, engine: str, worktree: str, git_folder: str, objects: Sequence[str]) -> Git:
    """For a git folder that a sandboxed child has written. That git can write nothing else."""
    if not (program := caller.which("git")):
        raise NoGitError("git was not found; install it")
    view = View([], [worktree, git_folder])
    show_system(view)
    Toolchains(view, caller.expand("~")).show_program(program)
    for path in _secrets(caller):
        view.hide(path)
    for path in objects:
        show_objects(view, path)
    view.put(worktree, worktree)
    view.put(git_folder, f"{worktree}/.git", writable=True)
    env = {"PATH": f"{os.path.dirname(program)}:{os.defpath}", "HOME": "/tmp"}
    engine = engine if os.path.isabs(engine) and os.access(engine, os.X_OK) else find_engine(caller)
    return Git(worktree, env, f"{worktree}/.git", sandbox=[engine, *ISOLATION, *view.arguments(), "--"])


def check_folders(caller: Caller, settings: Settings) -> None:
    """What the child may write holds nothing that is secret, or that is run outside."""
    own, sandbox = _own_folders(caller), settings.in_sandbox
    folder = settings.repository or settings.cwd
    is_a_worktree = is_within(folder, os.path.realpath(f"{caller.home.path}/worktrees"))
    for path in (folder, *sandbox.allow_write):
        for name, other in {"your home folder": os.path.realpath(caller.expand("~")), **own}.items():
            if is_within(other, path) and not (path == settings.repository and name in own):
                raise InputError(f"a sandbox cannot be given {path}, which contains {name}, {other}")
            if name in own and is_within(path, other) and not (path == folder and is_a_worktree):
                raise InputError(f"a sandbox cannot be given {path}, which is in {name}")
    for name, path in own.items():
        if path in sandbox.allow_read:
            raise InputError(
                f"a sandbox cannot be given {path}, which is {name}; "
                "allow only the paths inside it that the child needs"
            )
    outside = [settings.pi, sandbox.bwrap, sys.prefix, _PACKAGE]
    outside += [*settings.all_mandatory, *settings.resources.extensions]
    outside += [*loaded_paths(agent_folder(caller), caller.expand), f"{caller.config_folder}/config.toml"]
    outside += [*settings.config.reviewer, *settings.config.notifier, *(settings.resources.skills or ())]
    for path in (*([] if settings.repository else [folder]), *sandbox.allow_write):
        for other in (each for each in outside if each and os.path.isabs(each)):
            if is_within(other, path) or is_within(os.path.realpath(other), path):
                advice = "" if path in sandbox.allow_write else "; in a git repository, it would get a worktree"
                raise InputError(
                    f"a sandbox cannot be given {path}, since the child could then change {other}, "
                    f"which is used outside the sandbox{advice}"
                )


def _secrets(caller: Caller) -> list[str]:
    env, uid = caller.env, os.getuid()
    sockets = [env[name].removeprefix("unix://") for name in _SOCKETS if env.get(name)]
    sockets += [f"{folder}/tmux-{uid}" for folder in {"/tmp", env.get("TMUX_TMPDIR") or "/tmp"}]
    sockets += [env.get("TMUX", "").partition(",")[0], "/run/docker.sock", f"/run/user/{uid}", "/run/dbus"]
    return [*_own_folders(caller).values(), *filter(os.path.isabs, sockets)]


def _own_folders(caller: Caller) -> dict[str, str]:
    folders = {"the state folder": caller.home.path, "the config folder": caller.config_folder}
    return {name: os.path.realpath(path) for name, path in (folders | {"Pi's folder": agent_folder(caller)}).items()}
