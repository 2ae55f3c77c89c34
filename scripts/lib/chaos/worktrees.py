"""A round in which work goes from `spawn` to `rm`, and each step is killed and run again until it gets through.

It is judged after every kill by the bytes in the user's tree and on the branch.

- Each of the user's files is old or new, no moved file has lost both names, and the index and `HEAD` are as they were.
- The branch is at a tree that git alone makes from the same changes.

At the end, unapplied work is still there, and `prune` leaves no ref, worktree or scratch folder.
"""

import os
import random
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import psutil
from support.model import Reply, Request, bash, say
from support.world import World, is_alive, until

from .kills import Rules, kind_of

Files = Mapping[str, str]

MOVED = [f"{number // 30}/{number}" for number in range(600)]
TEXT = "".join(f"line {number}\n" for number in range(20))
COMMITTED = {".gitignore": "*.ignored\n", "both": TEXT} | {f"old/{name}": f"{name}\n{TEXT}" for name in MOVED}
USERS = {"both": f"{TEXT}the user's\n", "old/0/0": f"0/0\n{TEXT}the user's\n", "untracked": "u\n", "key.ignored": "k\n"}
SETUP = ["--copy", "key.ignored", "--setup", "echo made > lockfile; sleep 0.3; cp key.ignored ready.ignored"]
# Each may be run twice, since a call that a crash has cut off is made again.
JOBS = {
    "move": (["--worktree"], "test ! -d old || mv old new"),
    "edit": (["--build-on", "move"], "test -d new && sed 's/^line 2$/two/' both > x.ignored && mv x.ignored both"),
    "add": (["--worktree"], "cp ready.ignored added"),
    "spare": (["--worktree"], "echo spare > spare"),
}


def after_move(files: Files) -> Files:
    return {path.replace("old/", "new/"): text for path, text in files.items()}


def after_chain(files: Files) -> Files:
    return {**after_move(files), "both": files["both"].replace("line 2\n", "two\n")}


def differences(found: Files, old: Files, new: Files) -> list[str]:
    """The paths that are neither as in `old` nor as in `new`, and the moved files that have neither name."""
    wrong = [path for path in {*found, *old, *new} if found.get(path) not in (old.get(path), new.get(path))]
    return sorted(wrong + [name for name in MOVED if not {f"old/{name}", f"new/{name}"} & found.keys()])


def on_disk(folder: Path) -> Files:
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(path): (folder / path).read_text() for path in paths if path.parts[0] != ".git"}


class WorktreeRound:
    def __init__(self, world: World, seed: str, rules: Rules) -> None:
        self._growth = max(1.15, 15 / max(1, rules.kills))  # With few kills asked for, a step soon gets through.
        self.world, self.kills = world, Counter[str]()
        self._dice, self._violations = random.Random(f"{seed} worktrees"), list[str]()
        self._old = self._new = COMMITTED | USERS
        self._good = [self._tree_of(files) for files in self._commits()]
        world.env["SUBAGENT_SESSION"] = "chaos"
        world.model.default = self._reply
        for path, text in USERS.items():
            world.write(path, text)
        self._own = self._users_git()

    def play(self) -> list[str]:
        world = self.world
        for name, (options, _) in JOBS.items():
            self._insist("spawn", name, "--name", name, "--idempotency-key", name, *options, *SETUP)
            self._disturb(name)
        self._insist("land", "edit", "add", "--branch", "pr", "--check", "test -e ready.ignored", scale=0.6)
        if (trees := world.git("log", "--reverse", "--format=%T", "main..pr").split()) != self._good:
            self._violations.append(f"the branch has the trees {trees}, and not {self._good}")
        self._new = after_chain(self._old)
        self._insist("apply", "edit")
        self._old = self._new
        self._judge("apply")
        spare = Path(world.status("spare")["worktree"])
        # Half of a deleted worktree must not pass for work that is still to be applied.
        self._insist("rm", "--all", then=lambda: world.run("apply", "edit", status=None))
        if on_disk(spare).get("spare") != "spare\n":
            self._violations.append("rm has deleted work that was never applied")
        for draft in world.state.glob("sessions/*/.new-*"):
            os.utime(draft, (0, 0))  # What a killed spawn left is cleared away after a day.
        world.run("prune", "--worktrees", "--force")
        self._judge("prune")
        return [*self._violations, *self._leftovers()]

    def _commits(self) -> list[Files]:
        self.world.repository(COMMITTED)
        for setting in ("user.name user", "user.email user@localhost"):
            self.world.git("config", *setting.split())
        return [after_move(COMMITTED), after_chain(COMMITTED), {**after_chain(COMMITTED), "added": "k\n"}]

    def _tree_of(self, files: Files) -> str:
        """As git alone makes it, in another repository."""
        self.world.git("init", "-q", str(folder := self.world.root / f"expected-{time.monotonic_ns()}"))
        for path, text in files.items():
            self.world.write(folder / path, text)
        self.world.git("add", "-A", cwd=folder)
        return str(self.world.git("write-tree", cwd=folder))

    def _reply(self, request: Request) -> Reply:
        command = JOBS[request.prompts[0].split()[0]][1]
        return say("done") if "it worked" in "".join(request.results) else bash(f"{command} && echo it worked")

    def _insist(self, *arguments: str, scale: float = 0.25, then: Callable[[], object] = lambda: None) -> None:
        """Each try may last longer. Half of the kills take its git and its check too, as closing a terminal does."""
        while True:
            process = self.world.start(*arguments, start_new_session=True)
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.08 + self._dice.uniform(0, scale))
            with suppress(ProcessLookupError):
                if process.poll() is None:
                    self._dice.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
            result = self.world.finish(process, None)
            if result.returncode >= 0:
                self._violations += [f"{arguments} failed: {result.stderr}"] * bool(result.returncode)
                return self._judge(arguments[0])
            self.kills["command"] += 1
            then()
            self._judge(f"a killed {arguments[0]}")
            scale *= self._growth

    def _disturb(self, name: str) -> None:
        """Kill its worker while that makes the worktree and sets it up, and then see it through."""
        world = self.world
        for _ in range(2):
            world.run("resume", handle := world.status(name)["handle"])
            time.sleep(self._dice.uniform(0, 0.25))
            if not world.events(handle, "prepared"):
                with suppress(psutil.Error):
                    kind = kind_of(worker := world.worker(handle))
                    worker.kill()
                    self.kills[kind] += 1
                    until(lambda: not is_alive(worker))
        world.run("resume", name)
        if (result := world.run("wait", name, status=None)).returncode:
            self._violations.append(f"{name} did not complete: {result.stderr}")
        self._judge("a set-up")

    def _judge(self, when: str) -> None:
        if wrong := differences(on_disk(self.world.project), self._old, self._new):
            self._violations.append(f"after {when}, {len(wrong)} of the user's files are wrong: {wrong[:5]}")
        if self._users_git() != self._own:
            self._violations.append(f"after {when}, the user's branch or index has changed")
        # `move` lands only together with `edit`.
        if (tree := self.world.git("for-each-ref", "--format=%(tree)", "refs/heads/pr")) not in ("", *self._good[1:]):
            self._violations.append(f"after {when}, the branch is at the tree {tree}")

    def _users_git(self) -> tuple[str, bytes]:
        head = self.world.git("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
        return head, (self.world.project / ".git/index").read_bytes()

    def _leftovers(self) -> Iterator[str]:
        world = self.world
        refs = world.git("for-each-ref", "--format=%(refname:short)").split()
        yield from (f"a ref is left: {ref}" for ref in refs if ref not in ("main", "pr"))
        yield from (f"a state is left: {path}" for path in world.project.glob(".git/subagent/states/*"))
        for folder in ("worktrees", "support", "trials"):
            yield from (f"a folder is left: {path}" for path in world.state.glob(f"{folder}/*"))
