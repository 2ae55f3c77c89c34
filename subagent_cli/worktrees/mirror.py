"""Making what leads into the user's checkout lead to the same place in a worktree, so that a check tests its code."""

import glob
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from ..core.paths import is_within, moved
from ..store.files import read_file, replace_file, storing
from . import python

Changes = dict[str, str | None]

# These are about the user or the shell, and not about the project, even where the checkout is the home folder.
_PERSONAL = re.compile(r"HOME|SHELL|(OLD)?PWD|INIT_CWD|TMPDIR|_|(SUBAGENT|PI|XDG|TMUX|SSH|DIRENV|GITHUB|RUNNER)(_.*)?")
_ACTIVATED = ("VIRTUAL_ENV", "VIRTUAL_ENV_PROMPT", "UV_PROJECT_ENVIRONMENT", "POETRY_ACTIVE", "PIPENV_ACTIVE")


class Mirror(NamedTuple):
    """`cwd` is in the worktree. `support` is the folder that goes with it."""

    checkout: str
    worktree: str
    cwd: str
    support: str

    def make_python(self, env: Mapping[str, str]) -> str | None:
        """Call this before a command is run there. Returns a warning, if it has one."""
        folder = moved(self.cwd, self.worktree, self.checkout)
        folder = folder if os.path.isdir(folder) else "/"
        return python.make_layer(self.support, self.checkout, self.worktree, folder, env)

    def for_tools(self, env: Mapping[str, str]) -> Changes:
        """Ask anew for each command, since only what exists in the worktree can be led to."""
        changes = self._changes(env, self._with_layer(env))
        if (layer := python.read_layer(self.support)) and (layer.is_environment or "VIRTUAL_ENV" in env):
            changes = dict.fromkeys(_ACTIVATED) | changes | {"VIRTUAL_ENV": python.layer_folder(self.support)}
        return _differing(env, changes | self._activating(changes))

    def for_setup(self, env: Mapping[str, str]) -> Changes:
        """The changes for a set-up. No virtual environment is active, or `uv` would install into that one."""
        path, layer = self._with_layer(env), python.layer_folder(self.support)
        prefixes = {entry: os.path.dirname(entry.rstrip("/")) for entry in path}
        kept = [entry for entry in path if prefixes[entry] == layer or not self._serves_checkout(prefixes[entry], env)]
        coming = f"{self.cwd}/.venv"  # The set-up may be about to make this one, and then go on to use it.
        first = [] if python.is_tracked(self.support, self.worktree, coming) else [f"{coming}/bin"]
        changes = self._changes(env, [*first, *kept]) | dict.fromkeys(_ACTIVATED)
        if "CONDA_PREFIX" in env and f"{env['CONDA_PREFIX']}/bin" not in kept:
            changes["CONDA_PREFIX"] = None
        if kept != path or "VIRTUAL_ENV" in env:
            changes["PIP_REQUIRE_VIRTUALENV"] = "1"  # It could fall back on the system's Python.
        return _differing(env, changes | self._activating(changes))

    def _changes(self, env: Mapping[str, str], path: list[str]) -> Changes:
        shared = {name: value for name, value in _shared(env).items() if name not in _ACTIVATED}
        shared["PATH"] = _joined(*path)
        changes: Changes = {name: self._redirected(value) for name, value in shared.items()}
        hook = python.write_hook(self.support, self.checkout, self.worktree)
        return changes | {"PYTHONPATH": _joined(hook, changes.get("PYTHONPATH"))}

    def _with_layer(self, env: Mapping[str, str]) -> list[str]:
        """PATH, with the worktree's Python just before the user's."""
        path = os.get_exec_path(env)
        if layer := python.read_layer(self.support):
            path.insert(path.index(layer.over) if layer.over in path else 0, f"{python.layer_folder(self.support)}/bin")
        return path

    def environments(self) -> list[str]:
        """The virtual environments that lie where tools look for one."""
        folders = (f"{folder}/{name}" for folder in (self.cwd, self.worktree) for name in python.ENVIRONMENTS)
        return [each for each in folders if os.path.isfile(f"{each}/pyvenv.cfg")]

    def _activating(self, changes: Changes) -> Changes:
        """A virtual environment that was made or copied there comes first."""
        own = [each for each in self.environments() if not python.is_tracked(self.support, self.worktree, each)]
        return {"VIRTUAL_ENV": own[0], "PATH": _joined(f"{own[0]}/bin", changes["PATH"])} if own else {}

    def anchored(self, env: Mapping[str, str]) -> Changes:
        """For our own programs. A relative search path would have them load what the child has written."""
        home, changes = moved(self.cwd, self.worktree, self.checkout), Changes()
        for name in env.keys() & {"PATH", "NODE_PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"}:
            path = env[name].split(os.pathsep) if env[name] else []
            changes[name] = _joined(*(os.path.join(home, entry) for entry in path))
        if options := env.get("NODE_OPTIONS"):
            changes["NODE_OPTIONS"] = re.sub(r"(?<=[ =])\.\.?/\S+", lambda it: json.dumps(f"{home}/{it[0]}"), options)
        return {name: value for name, value in changes.items() if value != env[name]}

    def warnings(self, env: Mapping[str, str]) -> list[str]:
        """What still leads into the checkout, as far as can be seen."""
        env = {name: value for name, value in {**env, **self.for_tools(env)}.items() if value is not None}
        links: dict[str, list[str]] = {}
        for name, value in _shared(env).items():
            for path in (each for each in self._paths_in(value) if os.path.exists(each) and not _is_layered(each)):
                links.setdefault(name, []).append(path)
        found = [
            f"the variable {name} leads to {', '.join(paths)} in your checkout, which the worktree lacks; "
            "see --setup and --copy"
            for name, paths in links.items()
        ]
        search_path = env.get("PATH", "").split(os.pathsep)
        folders = [each for each in search_path if os.path.isabs(each) and not self._led(each)]
        folders += [each for each in env.get("NODE_PATH", "").split(os.pathsep) if os.path.isabs(each)]
        for link in (each for folder in dict.fromkeys(map(os.path.realpath, folders)) for each in _links_in(folder)):
            if (target := self._led(link)) and "node_modules" not in target.split("/") and link not in links:
                found.append(f"{link} is a link to {target}, so it runs your checkout's code and not the worktree's")
        for prefix in {os.path.dirname(each.rstrip("/")) for each in search_path}:
            for record, is_editable in self._installed(prefix):
                if not is_editable or re.search(rb"(?m)(\.so|_editable(_loader)?\.py),", read_file(record)):
                    name = os.path.basename(os.path.dirname(record)).partition("-")[0]
                    found.append(f"{name} in {prefix} was built from your checkout, and not the worktree; see --setup")
        return list(dict.fromkeys(found))

    def _led(self, path: str) -> str | None:
        """Where in the checkout this path leads, if it does."""
        if not os.path.isabs(path):
            return None
        for form in (os.path.normpath(path), os.path.realpath(path)):
            if is_within(form, self.checkout) and not (is_within(form, self.worktree) or is_within(form, self.support)):
                return form
        return None

    def _paths_in(self, value: str) -> dict[str, str]:
        """The paths in the checkout that a value names, alone, in a list or within an option, each as it is written."""
        within = re.findall(rf"{re.escape(self.checkout)}(?:/[^\s:;,\"']*)?(?![^\s:;,\"'])", value)
        whole = [entry for entry in value.split(os.pathsep) if os.path.isabs(entry) and os.path.lexists(entry)]
        written = [*whole, *(each for each in within if not any(each in entry for entry in whole))]
        return {path: each for each in written if (path := self._led(each))}

    def _redirected(self, value: str) -> str:
        places = {each: moved(path, self.checkout, self.worktree) for path, each in self._paths_in(value).items()}
        if not any(map(os.path.exists, places.values())):
            return value
        whole = value.split(os.pathsep)
        if re.search(r"[^\w@%+=,./-]", self.worktree):  # Within an option, as in CFLAGS, a space would end the path.
            places |= {each: moved(places[each], self.worktree, self._alias()) for each in places if each not in whole}
        written = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))
        existing = {old: new for old, new in places.items() if os.path.exists(new)}
        return re.sub(rf"(?:{written})(?![^\s:;,\"'])", lambda found: existing.get(found[0], found[0]), value)

    def _alias(self) -> str:
        """A plain path that leads to the worktree. In /tmp, only its owner can replace a link."""
        if known := aliases(self.support):
            return known[0]
        with storing(self.support):
            replace_file(f"{self.support}/alias", (alias := f"/tmp/subagent-{os.urandom(8).hex()}").encode())
            os.symlink(self.worktree, alias)
        return alias

    def _serves_checkout(self, prefix: str, env: Mapping[str, str]) -> bool:
        if os.path.isfile(f"{prefix}/pyvenv.cfg") and (self._led(prefix) or prefix == env.get("VIRTUAL_ENV")):
            return True
        is_environment = os.path.isfile(f"{prefix}/pyvenv.cfg") or os.path.isdir(f"{prefix}/conda-meta")
        return is_environment and any(self._installed(prefix))

    def _installed(self, prefix: str) -> Iterator[tuple[str, bool]]:
        """The `RECORD` of each Python package there that came from the checkout, and whether it is editable."""
        if not os.path.isabs(prefix):
            return
        pattern = f"{glob.escape(prefix)}/lib/python*/site-packages/*.dist-info/direct_url.json"
        for path in glob.glob(pattern):
            with suppress(OSError, ValueError, LookupError, TypeError):
                origin, record = json.loads(read_file(path)), f"{os.path.dirname(path)}/RECORD"
                if self._led(unquote(urlsplit(origin["url"]).path)) and os.path.exists(record):
                    yield record, bool(origin["dir_info"].get("editable"))


def aliases(support: str) -> list[str]:
    """The link to a worktree whose path has a space, if it has one."""
    with suppress(OSError):
        if os.lstat(alias := read_file(f"{support}/alias").decode()).st_uid == os.getuid():
            return [alias]
    return []


def _is_layered(path: str) -> bool:
    """Whether it is the user's virtual environment, on which the worktree has its own."""
    return any(os.path.isfile(f"{prefix}/pyvenv.cfg") for prefix in (path, os.path.dirname(path)))


def _differing(env: Mapping[str, str], changes: Changes) -> Changes:
    return {name: value for name, value in changes.items() if value != env.get(name)}


def _shared(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not _PERSONAL.fullmatch(name)}


def _joined(*entries: str | None) -> str:
    return os.pathsep.join(dict.fromkeys(each for entry in entries if entry for each in entry.split(os.pathsep)))


def _links_in(folder: str) -> list[str]:
    with suppress(OSError):
        return [entry.path for entry in os.scandir(folder) if entry.is_symlink()]
    return []
