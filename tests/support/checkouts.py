"""The user's checkout, and children that change a copy of it."""

import shutil
import sysconfig
import venv
from pathlib import Path

from support.model import bash, say

# What setuptools writes for a project that is not laid out in `src`.
FINDER = """import sys
from importlib.util import spec_from_file_location
MAPPING = {"flat": %r}
class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return spec_from_file_location(name, MAPPING[name] + ".py") if name in MAPPING else None
sys.meta_path.append(Finder)
"""
PIP = "import sys\nfrom pip._internal.cli.main import main\nsys.exit(main())\n"


def activate(world, with_pip=False):
    """A virtual environment in the checkout, with the project installed as editable in both usual ways."""
    venv.create(prefix := world.project / ".venv", symlinks=True)
    site = next(prefix.glob("lib/*/site-packages"))
    world.write(site / "project.pth", f"{world.project}/src\nimport __editable___flat_finder\n")
    world.write(site / "__editable___flat_finder.py", FINDER % str(world.project / "flat"))
    own = world.write(site / "own/sitecustomize.py", "import builtins; builtins.users_own = True").parent
    before_debians = "[each.endswith('.zip') for each in sys.path].index(True)"
    world.write(site / "own.pth", f"import sys; sys.path.insert({before_debians}, {str(own)!r})")
    if with_pip:  # A copy takes a tenth of the time that `ensurepip` does.
        for folder in Path(sysconfig.get_path("purelib")).glob("pip*"):
            shutil.copytree(folder, site / folder.name)
        world.write(prefix / "bin/pip", f"#!{prefix}/bin/python\n{PIP}").chmod(0o755)
    world.env |= {"VIRTUAL_ENV": str(prefix), "PATH": f"{prefix}/bin:{world.env['PATH']}"}


def tree(folder):
    """Every file with its mode and content, git's index included."""
    paths = [
        path
        for path in folder.rglob("*")
        if ".git" not in path.parts or (path.name == "index" and path.parent.name == ".git")
    ]
    return {path: (path.lstat().st_mode, path.is_file() and path.read_bytes()) for path in paths}


def edited(inproc, command, *options):
    """A stored worktree run whose child has run this command."""
    return inproc.stored("Edit", "--worktree", *options, does=command)


def edited_through_pi(world, command, *options):
    world.model.script(command, bash(command), say("done"))
    return world.idle(command, "--worktree", *options)
