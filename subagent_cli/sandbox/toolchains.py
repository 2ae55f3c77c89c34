"""What of this machine a confined program needs: the system, and the toolchains on its PATH."""

import glob
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress

from ..core.paths import is_within
from ..store.files import entries, read_file
from .view import View

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys")
_STORES = ("/nix/store", "/gnu/store", "/home/linuxbrew/.linuxbrew")
_PYTHON = "lib/python3*/os.py"
# A folder with one of these is one whole installation. Of any other, such as ~/.cargo, only some parts are shown.
_WHOLE = (_PYTHON, "pyvenv.cfg", "conda-meta", "include/node", "pkg/tool", "lib/modules", "lib/rustlib", "lib/ruby")
_BESIDE = {
    "bin": ("lib", "lib64", "libexec", "include"),
    "shims": ("bin", "libexec", "plugins", "versions", "version", "installs", "pyenv.d", "rbenv.d"),
}


def show_system(view: View) -> None:
    for path in (*_SYSTEM, *_STORES):
        view.show(path)
    if os.getuid() == 0:  # root owns the private files there, and so could read them.
        for path in _private_in("/etc"):
            view.hide(path)


class Toolchains:
    def __init__(self, view: View, home: str) -> None:
        self._view, self._home, self._seen = view, home, set[str]()

    def show_path(self, env: Mapping[str, str]) -> None:
        path = [os.path.normpath(each) for each in env.get("PATH", "").split(os.pathsep) if os.path.isabs(each)]
        for folder in path:
            self._show_folder(folder)
        managed = {
            "rustup": env.get("RUSTUP_HOME") or f"{self._home}/.rustup",
            "uv": env.get("UV_PYTHON_INSTALL_DIR") or f"{self._home}/.local/share/uv/python",
        }
        for program, folder in managed.items():
            if any(os.path.exists(f"{each}/{program}") for each in path):
                self._view.show(folder)

    def show_program(self, path: str) -> None:
        """Show a program, and the installation that it is part of."""
        real = os.path.realpath(path)
        if self._view.is_untrusted(path) or not (os.path.isfile(real) and os.access(real, os.X_OK)):
            return
        self._view.show(path)
        top, modules, _ = real.partition("/node_modules/")
        if modules:
            self._view.show(f"{top}/node_modules")
        elif os.path.basename(folder := os.path.dirname(real)) == "bin" and not _is_system(real):
            self._show_folder(folder)

    def show_python_of(self, environment: str) -> None:
        """A project may have written this virtual environment, so its links can bring in a Python and nothing else."""
        python = f"{environment}/bin/python"
        for _ in range(5):
            if os.path.islink(python) and self._view.is_untrusted(os.path.dirname(python)):
                python = os.path.normpath(os.path.join(os.path.dirname(python), os.readlink(python)))
        if _has(os.path.dirname(os.path.dirname(os.path.realpath(python))), _PYTHON):
            self.show_program(python)

    def _show_folder(self, folder: str) -> None:
        view, prefix = self._view, os.path.dirname(folder)
        if folder in self._seen or not os.path.isdir(folder) or self._holds_home(folder):
            return
        self._seen.add(folder)
        if view.is_untrusted(folder):
            if os.path.isfile(f"{prefix}/pyvenv.cfg"):
                view.show(prefix)
                self._show_environment(prefix)
            return
        view.show(folder)
        if not _is_system(folder) and not self._holds_home(prefix):
            if prefix != f"{self._home}/.local" and any(_has(prefix, mark) for mark in _WHOLE):
                view.show(prefix)
                self._show_environment(prefix)
            for name in _BESIDE.get(os.path.basename(folder), ()):
                view.show(f"{prefix}/{name}")
        with suppress(OSError):
            for link in (entry.path for entry in os.scandir(folder) if entry.is_symlink()):
                if not (_is_system(folder) and _is_system(os.path.join(folder, os.readlink(link)))):
                    self.show_program(link)

    def _show_environment(self, prefix: str) -> None:
        """Python drops an editable install whose folder is missing, and then a worktree could not take its place."""
        self.show_python_of(prefix)
        for path in glob.glob(f"{glob.escape(prefix)}/lib/python*/site-packages/*.pth"):
            with suppress(OSError):
                lines = os.fsdecode(read_file(path)).splitlines() if os.path.isfile(path) else []
                for line in (each for each in lines if os.path.isdir(each) and os.path.realpath(each) == each):
                    if self._view.is_untrusted(line):
                        self._view.make_folder(line)

    def _holds_home(self, folder: str) -> bool:
        real = os.path.realpath(folder)
        return real == "/tmp" or is_within(os.path.realpath(self._home), real)


def _has(prefix: str, pattern: str) -> bool:
    return bool(glob.glob(f"{glob.escape(prefix)}/{pattern}"))


def _is_system(path: str) -> bool:
    return any(is_within(os.path.normpath(path), each) for each in (*_SYSTEM, *_STORES))


def _private_in(folder: str) -> Iterator[str]:
    for path in (f"{folder}/{name}" for name in entries(folder)):
        with suppress(OSError):
            if not (mode := os.lstat(path).st_mode) & stat.S_IROTH:
                yield path
            elif stat.S_ISDIR(mode):
                yield from _private_in(path)
