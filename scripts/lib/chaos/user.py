"""The owner of the repository, who commits and stashes while the children work."""

import itertools
import threading
from collections.abc import Iterator

from support.world import World


class User:
    def __init__(self, world: World) -> None:
        self._world, self.violations = world, list[str]()
        self.typing = threading.Lock()
        """A reboot waits for this, since it would kill the user's git too."""
        world.write("mine", "committed\n")
        world.git("add", "mine")
        world.git("commit", "-qm", "Add my file")
        self._left = self._belongings()

    def work(self, until: threading.Event) -> None:
        for number in itertools.count():
            if until.wait(3):
                return
            with self.typing:
                self.violations += self.look()
                self._edit(number)
                self._left = self._belongings()

    def _edit(self, number: int) -> None:
        world = self._world
        world.write("mine", f"edit {number}\n")
        if number % 3 == 0:
            world.git("commit", "-qm", f"Edit {number}", "mine")
        elif number % 3 == 1:
            world.git("stash", "-q")
        else:
            world.write(f"mine-{number}", "staged\n")
            world.git("add", f"mine-{number}")
            world.write("untracked", f"{number}\n")

    def look(self) -> Iterator[str]:
        now = self._belongings()
        yield from (
            f"the user's {what} has changed" for what in {*now, *self._left} if now.get(what) != self._left.get(what)
        )

    def _belongings(self) -> dict[str, object]:
        project, git = self._world.project, self._world.git
        paths = (path for top in project.iterdir() if top.name != ".git" for path in (top, *top.rglob("*")))
        files = {f"file {path}": (path.lstat().st_mode, path.read_bytes()) for path in paths if path.is_file()}
        return files | {
            "index": (project / ".git/index").read_bytes(),
            "config": (project / ".git/config").read_bytes(),
            "stash": git("stash", "list", "--format=%H"),
            "branch": git("rev-parse", "HEAD", "--symbolic-full-name", "HEAD"),
        }
