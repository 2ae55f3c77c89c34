"""Making what leads into the user's checkout lead to the same place in a worktree, so that a check tests its code."""

import glob
import json
import os
import re
import shlex
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from ..store.files import entries, make_folder, read_file, replace_file, storing
from .paths import is_within, moved

Changes = dict[str, str | None]

_HOOK = read_file(os.path.join(os.path.dirname(__file__), "python_hook.py")).decode()
_STAND_INS = "python-stand-ins-"
_STAND_IN = '#!/bin/sh\nPYTHONPATH={hook}${{PYTHONPATH:+:$PYTHONPATH}} exec {tool} "$@"\n'
# These are about the user or the shell, and not about the project, even where the checkout is the home folder.
_PERSONAL = re.compile(r"HOME|SHELL|(OLD)?PWD|INIT_CWD|TMPDIR|_|(SUBAGENT|PI|XDG|TMUX|SSH|DIRENV|GITHUB|RUNNER)(_.*)?")
_ACTIVATED = ("VIRTUAL_ENV", "VIRTUAL_ENV_PROMPT", "UV_PROJECT_ENVIRONMENT", "POETRY_ACTIVE", "PIPENV_ACTIVE")


class Mirror(NamedTuple):
    """`cwd` is in the worktree. `aside` is a folder of ours, outside it."""

    checkout: str
    worktree: str
    cwd: str
    aside: str

    def for_tools(self, env: Mapping[str, str]) -> Changes:
        """Ask anew for each command, since only what exists in the worktree can be led to."""
        changes: Changes = {name: self._redirected(value) for name, value in _shared(env).items()}
        if path := changes.get("PATH"):
            changes["PATH"] = _joined(*(each for entry in path.split(os.pathsep) for each in self._hooked(entry, env)))
        if own := self._own_environment():
            changes |= {"VIRTUAL_ENV": own, "PATH": _joined(f"{own}/bin", changes.get("PATH") or os.defpath)}
        changes["PYTHONPATH"] = _joined(self._python_hook(), changes.get("PYTHONPATH"))
        return {name: value for name, value in changes.items() if value != env.get(name)}

    def for_setup(self, env: Mapping[str, str]) -> Changes:
        """Without the checkout's virtual environment, which `pip install -e .` would point at the worktree."""
        path = env.get("PATH", os.defpath).split(os.pathsep)
        kept = [entry for entry in path if not self._serves_checkout(os.path.dirname(entry.rstrip("/")), env)]
        kept = [entry for entry in kept if not os.path.basename(entry).startswith(_STAND_INS)]  # A parent run's.
        changes: Changes = dict.fromkeys(name for name in _ACTIVATED if name in env)
        if "CONDA_PREFIX" in env and f"{env['CONDA_PREFIX']}/bin" not in kept:
            changes["CONDA_PREFIX"] = None
        if changes or kept != path:
            changes["PIP_REQUIRE_VIRTUALENV"] = "1"  # It would fall back on the system's Python.
        # The set-up may be about to make this one, and then go on to use it.
        changes["PATH"] = _joined(f"{self.cwd}/.venv/bin", *kept)
        rest = {name: value for name, value in {**env, **changes}.items() if value is not None}
        return changes | self.for_tools(rest)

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
            for path in filter(os.path.exists, self._paths_in(value)):
                links.setdefault(name, []).append(path)
        found = [
            f"the variable {name} leads to {', '.join(paths)} in your checkout, which the worktree lacks; "
            "see --setup and --copy"
            for name, paths in links.items()
        ]
        folders = [
            each for each in env.get("PATH", "").split(os.pathsep) if os.path.isabs(each) and not self._led(each)
        ]
        folders += [each for each in env.get("NODE_PATH", "").split(os.pathsep) if os.path.isabs(each)]
        for link in (each for folder in dict.fromkeys(map(os.path.realpath, folders)) for each in _links_in(folder)):
            if (target := self._led(link)) and "node_modules" not in target.split("/") and link not in links:
                found.append(f"{link} is a link to {target}, so it runs your checkout's code and not the worktree's")
        for prefix in {os.path.dirname(each.rstrip("/")) for each in env.get("PATH", "").split(os.pathsep)}:
            for record, is_editable in self._installed(prefix):
                if not is_editable or re.search(rb"(?m)(\.so|_editable(_loader)?\.py),", read_file(record)):
                    name = os.path.basename(os.path.dirname(record)).partition("-")[0]
                    found.append(f"{name} in {prefix} was built from your checkout, and not the worktree; see --setup")
        return list(dict.fromkeys(found))

    def _led(self, path: str) -> str | None:
        """Where in the checkout this path leads, if it does."""
        for form in (os.path.normpath(path), os.path.realpath(path)) if os.path.isabs(path) else ():
            if is_within(form, self.checkout) and not any(is_within(form, own) for own in (self.worktree, self.aside)):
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
        written = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))
        return re.sub(
            rf"(?:{written})(?![^\s:;,\"'])",
            lambda it: places[it[0]] if os.path.exists(places[it[0]]) else it[0],
            value,
        )

    def _own_environment(self) -> str | None:
        folders = (f"{folder}/{name}" for folder in (self.cwd, self.worktree) for name in (".venv", "venv"))
        return next((each for each in folders if os.path.isfile(f"{each}/pyvenv.cfg")), None)

    def _serves_checkout(self, prefix: str, env: Mapping[str, str]) -> bool:
        if os.path.isfile(f"{prefix}/pyvenv.cfg") and (self._led(prefix) or prefix == env.get("VIRTUAL_ENV")):
            return True
        is_environment = os.path.isfile(f"{prefix}/pyvenv.cfg") or os.path.isdir(f"{prefix}/conda-meta")
        return is_environment and any(self._installed(prefix))

    def _installed(self, prefix: str) -> Iterator[tuple[str, bool]]:
        """The `RECORD` of each Python package there that came from the checkout, and whether it is editable."""
        from urllib.parse import unquote, urlsplit  # It would add to the memory of every worker.

        pattern = f"{glob.escape(prefix)}/lib/python*/site-packages/*.dist-info/direct_url.json"
        for path in glob.glob(pattern) if os.path.isabs(prefix) else ():
            with suppress(OSError, ValueError, LookupError, TypeError):
                origin, record = json.loads(read_file(path)), f"{os.path.dirname(path)}/RECORD"
                if self._led(unquote(urlsplit(origin["url"]).path)) and os.path.exists(record):
                    yield record, bool(origin["dir_info"].get("editable"))

    def _hooked(self, entry: str, env: Mapping[str, str]) -> list[str]:
        """This entry of PATH. Before the checkout's Python tools come stand-ins, for a command that sets PYTHONPATH."""
        prefix = os.path.dirname(entry.rstrip("/"))
        if is_within(entry, self.worktree) or not (os.path.isabs(entry) and self._serves_checkout(prefix, env)):
            return [entry]
        folder = f"{self.aside}/{_STAND_INS}{zlib.crc32(os.fsencode(entry)):08x}"
        with storing(folder):
            make_folder(folder)
            for name in {*entries(entry)} - {*entries(folder)}:
                if os.path.isfile(tool := f"{entry}/{name}") and os.access(tool, os.X_OK):
                    script = _STAND_IN.format(hook=shlex.quote(self._python_hook()), tool=shlex.quote(tool))
                    replace_file(draft := f"{folder}.{os.getpid()}", os.fsencode(script), durable=False)
                    os.chmod(draft, 0o700)
                    os.rename(draft, f"{folder}/{name}")
        return [folder, entry]

    def _python_hook(self) -> str:
        if not os.path.exists(path := f"{self.aside}/python/sitecustomize.py"):
            with storing(path):
                make_folder(os.path.dirname(path))
                source = f"{_HOOK}\n\nredirect({self.checkout!a}, {self.worktree!a})\n"
                replace_file(path, source.encode(), draft=f"{path}.{os.getpid()}")
        return os.path.dirname(path)


def _shared(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not _PERSONAL.fullmatch(name)}


def _joined(*entries: str | None) -> str:
    return os.pathsep.join(dict.fromkeys(each for entry in entries if entry for each in entry.split(os.pathsep)))


def _links_in(folder: str) -> list[str]:
    with suppress(OSError):
        return [entry.path for entry in os.scandir(folder) if entry.is_symlink()]
    return []
