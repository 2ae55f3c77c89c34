"""A worktree's Python runs this as it starts, with a call of `as_layer` or `as_sitecustomize` added below it.

An editable install leads into the user's checkout by a line in `sys.path`, or by a finder of its own. Both are made to
lead into the worktree. It may be any Python 3, and so this keeps to old syntax.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def as_layer(checkout: str, worktree: str, users_sites: "list[str]") -> None:
    import site

    for folder in users_sites:
        site.addsitedir(folder)
    _redirect(checkout, worktree, users_sites)


def as_sitecustomize(checkout: str, worktree: str) -> None:
    _run_the_one_that_this_hides()
    if getattr(sys, "subagent_worktree", None) != worktree:
        _redirect(checkout, worktree, [])


def _redirect(checkout: str, worktree: str, users_sites: "list[str]") -> None:
    vars(sys)["subagent_worktree"] = worktree
    from importlib.machinery import EXTENSION_SUFFIXES
    from importlib.util import spec_from_file_location

    def moved(path: str) -> "str | None":
        real = os.path.realpath(path) + "/"
        stays = tuple(os.path.realpath(each) + "/" for each in (worktree, sys.prefix, *users_sites))
        if os.path.isabs(path) and real.startswith(checkout + "/") and not real.startswith(stays):
            return worktree + real[len(checkout) : -1]
        return None

    class Redirected:
        def __init__(self, finder: "Any") -> None:
            self._finder = finder

        def __getattr__(self, name: str) -> "Any":
            return getattr(self._finder, name)

        def find_spec(self, name: str, *others: "Any", **named: "Any") -> "Any":
            spec = self._finder.find_spec(name, *others, **named)
            origin = spec and spec.origin and moved(spec.origin)
            if not origin or (origin.endswith(tuple(EXTENSION_SUFFIXES)) and not os.path.exists(origin)):
                return spec
            return spec_from_file_location(name, origin) if os.path.exists(origin) else None

    places = [(entry, moved(entry)) for entry in sys.path]
    sys.path[:] = [
        new if new and (os.path.exists(new) or _is_tracked(checkout, entry)) else entry for entry, new in places
    ]
    for place, finder in enumerate(sys.meta_path):
        module = sys.modules.get(getattr(finder, "__module__", ""))
        if module and "editable" in module.__name__:
            sys.meta_path[place] = Redirected(finder)
            for paths in getattr(module, "NAMESPACES", {}).values():  # setuptools keeps these apart.
                paths[:] = [moved(path) or path for path in paths]
            mapping = getattr(module, "MAPPING", {})
            mapping.update({name: moved(path) or path for name, path in mapping.items()})


def _is_tracked(checkout: str, path: str) -> bool:
    """Then the worktree lacks it because the child has moved or deleted it."""
    if not os.path.exists(path):
        return False
    from subprocess import DEVNULL, call

    command = ["git", "-C", checkout, "--literal-pathspecs", "ls-files", "--error-unmatch", os.path.realpath(path)]
    try:
        return call(command, stdout=DEVNULL, stderr=DEVNULL) == 0
    except OSError:
        return False


def _run_the_one_that_this_hides() -> None:
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != here]
    spec = PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))
