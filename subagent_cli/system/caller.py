"""Whoever is calling. Nothing else in the library reads this process's environment or working folder."""

import os
import subprocess
import sys
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from ..core.errors import InputError
from ..store.paths import Home, RunFolder

FilePath = str | os.PathLike[str]


class Caller(NamedTuple):
    """What is not given is the process's own, as it is at each use. `session` is the one in whose name it acts."""

    given_cwd: str | None = None
    given_env: Mapping[str, str] | None = None
    session: str | None = None
    only_sandboxed: bool = False
    """It is bound as if `sandbox.always` were set."""
    collects_itself: bool = False
    """Its waits note nothing as collected, since it may not get to pass their answers on."""

    @classmethod
    def of(cls, cwd: FilePath | None, env: Mapping[str, str] | None) -> "Caller":
        """Later changes to `env`, or to the process's folder, do not reach what is given here."""
        if not isinstance(cwd, str | os.PathLike | None):
            raise InputError(f"cwd must be a path, not {cwd!r}")
        if env is not None and not (isinstance(env, Mapping) and all(map(_is_variable, env.items()))):
            raise InputError("env must map the names of variables to text")
        caller = cls(given_env=None if env is None else dict(env))
        return caller._replace(given_cwd=caller.folder(cwd, "cwd=")) if cwd else caller

    @property
    def env(self) -> Mapping[str, str]:
        return os.environ if self.given_env is None else self.given_env

    @property
    def is_child(self) -> bool:
        return bool(self.env.get("SUBAGENT_RUN"))

    @property
    def is_model(self) -> bool:
        return self.is_child or any(map(self.env.get, ("AI_AGENT", "CLAUDECODE", "CODEX_THREAD_ID")))

    @property
    def claude_plugin(self) -> str:
        """Where `setup claude` puts its files."""
        return f"{self.locate(self.env.get('CLAUDE_CONFIG_DIR') or '~/.claude')}/skills/subagent"

    @property
    def agents_session(self) -> str | None:
        """The conversation of the agent in whose shell it is. Claude Code's counts only once it has been set up."""
        claude = self.env.get("CLAUDE_CODE_SESSION_ID")
        is_set_up = claude and os.path.exists(f"{self.claude_plugin}/hooks/hooks.json")
        return self.env.get("PI_SESSION_ID") or (claude if is_set_up else None)

    def own_run(self, home: Home) -> RunFolder | None:
        """The run inside which the caller is, if any."""
        return home.find(self.env.get("SUBAGENT_RUN", ""))

    @property
    def home(self) -> Home:
        return Home(self._own_folder("user_state_dir"))

    @property
    def config_folder(self) -> str:
        return self._own_folder("user_config_dir")

    def folder(self, written: FilePath | None = None, option: str = "--cwd ") -> str:
        """The real path of a folder that was named, or of the caller's own."""
        path = os.path.realpath(self.absolute(self.expand(written or ".")))
        if not os.path.isdir(path):
            raise InputError(f"{option}{written or path} is not a folder")
        return path

    def locate(self, written: FilePath) -> str:
        """The absolute path, with `~` expanded."""
        return os.path.normpath(self.absolute(self.expand(written)))

    def absolute(self, written: FilePath) -> str:
        try:
            return path if os.path.isabs(path := self.reach(written)) else os.path.join(os.getcwd(), path)
        except FileNotFoundError:
            raise InputError("the current folder is gone; change to another folder, or give --cwd") from None

    def reach(self, written: FilePath) -> str:
        """A path by which this process can open it. Where that is the one written, errors name it as written."""
        return os.path.join(self.given_cwd or "", written)

    def expand(self, written: FilePath) -> str:
        """`~` is the caller's home folder."""
        path = os.fspath(written)
        if path != "~" and not path.startswith("~/"):
            return os.path.expanduser(path)
        if not (home := self.env.get("HOME")):
            import pwd

            home = pwd.getpwuid(os.getuid()).pw_dir
        return home.rstrip("/") + path[1:] or "/"

    def which(self, command: str) -> str | None:
        import shutil  # A worker has no other use for it.

        if "/" in command:
            found = shutil.which(self.locate(command))
        else:
            found = shutil.which(command, path=os.pathsep.join(map(self.reach, os.get_exec_path(self.env))))
        return found and os.path.abspath(found)

    def _own_folder(self, kind: str) -> str:
        if chosen := self.env.get("SUBAGENT_HOME"):
            return self.locate(chosen)
        return _usual_folder(kind, _folder_variables(self.env))


PROCESS = Caller()
"""This very process, acting for no session."""


def _folder_variables(env: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple((name, env[name]) for name in ("HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME") if name in env)


@cache
def _usual_folder(kind: str, variables: tuple[tuple[str, str], ...]) -> str:
    """platformdirs reads the environment of its process, so for any other it is asked in a new one."""
    if variables == _folder_variables(os.environ):
        import platformdirs  # Most workers never need it.

        return str(getattr(platformdirs, kind)("subagent"))
    others = {name: value for name, value in os.environ.items() if (name, value) not in _folder_variables(os.environ)}
    script = f"import os, platformdirs; os.write(1, os.fsencode(platformdirs.{kind}('subagent')))"
    return os.fsdecode(subprocess.check_output([sys.executable, "-P", "-c", script], env=others | dict(variables)))


def _is_variable(pair: tuple[object, object]) -> bool:
    name, value = pair
    return isinstance(name, str) and isinstance(value, str) and "=" not in name and "\0" not in name + value
