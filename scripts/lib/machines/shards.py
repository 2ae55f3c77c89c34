"""The Slurm recipe. Of four shards, one is killed four ways, one has a task that fails, and one is empty."""

import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from support.model import Reply, Request, bash, fail, hold, say
from support.world import World, is_alive, until

from .checks import Checks
from .daemons import listening, output, slurm
from .guide import example


class Kill(NamedTuple):
    """What is done to a shard just before it is requeued."""

    number: signal.Signals
    strikes: Callable[[psutil.Process], bool]


SIZES = {1: 6, 2: 2, 3: 1, 4: 0}
KILLED, FAILING = 1, 2
# This Slurm finds a job's processes by descent, which misses tmux. One with cgroups would signal them all.
KILLS = {
    "a requeue alone": Kill(signal.SIGTERM, lambda _: False),
    "SIGTERM to every process": Kill(signal.SIGTERM, lambda _: True),
    "SIGKILL to every process": Kill(signal.SIGKILL, lambda _: True),
    "SIGKILL to `batch` alone": Kill(signal.SIGKILL, lambda process: "batch" in process.cmdline()),
}
CHANGE = "# annotated"
TEST = "import unittest\n\n\nclass Test(unittest.TestCase):\n    def test_import(self):\n        import src\n"


class Shards:
    PROGRAMS = ("ip", "munged", "slurmctld", "slurmd", "sbatch", "scontrol", "squeue")

    def __init__(self, world: World, checks: Checks, *, is_broken: bool) -> None:
        self._world, self._checks, self._is_broken = world, checks, is_broken
        self._origin = world.root / "origin.git"
        self._files: dict[int, list[str]] = {}
        self._failing = ""
        self._finished: list[str] = []
        self._repeated: list[str] = []
        self._holds = [hold() for _ in KILLS]
        self._is_hold_due = False

    def play(self) -> None:
        world, equal = self._world, self._checks.equal
        self._furnish()
        with slurm(world):
            print(output(world, "sbatch", "--version"))
            equal("everything listens on loopback", {host for host, _ in listening()}, {"127.0.0.1"})
            try:
                self._run()
            finally:
                kept = tempfile.mkdtemp(prefix="machines-")
                for log in (*world.project.glob("night-*.log"), *world.root.glob("slurm/*.log")):
                    shutil.copy(log, kept)
                print(f"the logs of the shards and of Slurm are kept in {kept}")

    def _furnish(self) -> None:
        world = self._world
        script = example("shards/shard.sh")
        script = script.replace("status=0\n", 'status=0\nrm -rf "$3"\n') if self._is_broken else script
        recipes = {name: example(f"shards/{name}") for name in ("plan.toml", "night.sbatch")} | {"shard.sh": script}
        candidates = [f"src/m{number}.py" for number in range(60)]
        world.repository(
            recipes | dict.fromkeys(candidates, "") | {"test_src.py": TEST, ".gitignore": "*.pyc\n*.log\n"}
        )
        for shard, size in SIZES.items():
            tasks = world.out("batch", "plan.toml", "--dry-run", "--shard", f"{shard}/4", "--session", "sizes")
            self._files[shard] = re.findall(r"src/\w+\.py", tasks)[:size]
            assert len(self._files[shard]) == size, f"too few files fall to shard {shard}"
        self._failing = self._files[FAILING][0]
        world.git("switch", "-qc", "night")
        world.git("rm", "-q", *set(candidates).difference(*self._files.values()))
        world.git("commit", "-qm", "Keep the files that give each shard its size")
        world.git("clone", "-q", "--bare", ".", str(self._origin))
        world.git("remote", "add", "origin", str(self._origin))
        # With one slot, a task begins only when the one before it has been recorded as finished.
        world.write(world.home / ".config/subagent/config.toml", "[limits]\nparallel = 1\n")
        # Jobs inherit TMUX from a person who submits them inside tmux.
        world.env["TMUX"] = world.tmux("new", "-d", "-s", "person", "-P", "-F", "#{socket_path},#{pid},0", "cat")
        world.model.default = self._reply

    def _reply(self, request: Request) -> Reply:
        """A task appends a line, which would show a repeat. The killed shard is held in the task after each finish."""
        file = re.findall(r"src/\w+\.py", request.prompts[0])[0]
        self._repeated += [file] * (file in self._finished)
        if file == self._failing:
            return fail()
        if not request.results:
            return bash(f"echo '{CHANGE}' >> {file}")
        if file in self._files[KILLED]:
            if self._is_hold_due and (unused := [each for each in self._holds if not each.reached.is_set()]):
                self._is_hold_due = False
                return unused[0]
            self._is_hold_due = True
        self._finished.append(file)
        return say(f"Annotated {file}")

    def _run(self) -> None:
        world, equal = self._world, self._checks.equal
        job = output(world, "sbatch", "--parsable", "night.sbatch")
        for (name, kill), held in zip(KILLS.items(), self._holds, strict=True):
            until(held.reached.is_set, f"shard {KILLED} to be in mid-work", 180)
            self._interrupt(f"{job}_{KILLED}", name, kill)
        self._await_end()
        equal("the killed shard was restarted each time", self._fact(f"{job}_{KILLED}", "Restarts"), str(len(KILLS)))
        statuses = [self._fact(f"{job}_{shard}", "ExitCode") for shard in SIZES]
        equal("only the shard with a failed task exits 1", statuses, ["0:0", "1:0", "0:0", "0:0"])
        self._judge()

        print(f"retry   shard {FAILING}, whose task can now succeed", flush=True)
        self._failing = ""
        job = output(world, "sbatch", "--parsable", f"--array={FAILING}", "night.sbatch")
        self._await_end()
        equal("the retried shard exits 0", self._fact(f"{job}_{FAILING}", "ExitCode"), "0:0")
        self._judge()

        merge = subprocess.run(
            ["bash", "-c", example("shards/merge.sh")], env=world.env, cwd=world.project, capture_output=True
        )
        equal("the branches merge, and pass", merge.returncode, 0)
        every_file = Counter(file for files in self._files.values() for file in files)
        equal("the merged branch has each change once", self._changes("night", world.project), every_file)
        equal("no process of a shard is left", [each.cmdline() for n in SIZES for each in self._processes(n)], [])

    def _interrupt(self, job: str, name: str, kill: Kill) -> None:
        world, processes = self._world, self._processes(KILLED)
        print(f"kill    shard {KILLED}, with {len(processes)} processes, by {name}", flush=True)
        self._checks.equal("no child is in the person's tmux server", world.sessions(), ["person"])
        tmux_folders = {each.environ()["TMUX_TMPDIR"] for each in processes if each.name() == "tmux: server"}
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                if kill.strikes(process):
                    process.send_signal(kill.number)
        output(world, "scontrol", "requeue", job)
        _, left = psutil.wait_procs(processes, timeout=10)
        self._checks.equal("its processes have ended", [each.cmdline() for each in left if is_alive(each)], [])
        for folder in tmux_folders:  # A script that got SIGKILL has left its own.
            shutil.rmtree(folder, ignore_errors=True)

    def _processes(self, shard: int) -> list[psutil.Process]:
        """The script is known by Slurm's index, and tmux, which is told little, by the state folder."""
        found, state = [], str(self._world.home / f"shards/night/{shard}/state")
        marks = {("SLURM_ARRAY_TASK_ID", str(shard)), ("XDG_STATE_HOME", state)}
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                found += [process] * (bool(marks & {*process.environ().items()}) and is_alive(process))
        return found

    def _await_end(self) -> None:
        end = time.monotonic() + 300
        while output(self._world, "squeue", "--noheader"):
            assert time.monotonic() < end, "timed out waiting for the jobs to end"
            time.sleep(1)

    def _fact(self, job: str, name: str) -> str:
        return str(re.findall(rf"\b{name}=(\S+)", output(self._world, "scontrol", "show", "job", job))[0])

    def _changes(self, branch: str, repository: Path) -> Counter[str]:
        lines = self._world.git("grep", "-e", "", branch, "--", "src", cwd=repository).splitlines()
        return Counter(line.removeprefix(f"{branch}:").removesuffix(f":{CHANGE}") for line in lines)

    def _judge(self) -> None:
        world, equal = self._world, self._checks.equal
        due = {
            f"pr/night-{shard}of4": Counter({*files} - {self._failing}) for shard, files in self._files.items() if files
        }
        branches = world.git("branch", "--list", "--format=%(refname:short)", "pr/night-*", cwd=self._origin).split()
        equal("no finished task went to the model again", self._repeated, [])
        changes = {branch: self._changes(branch, self._origin) for branch in branches}
        equal("each finished task's change is on its own shard's branch alone, once", changes, due)
        commits = {each: int(world.git("rev-list", "--count", f"night..{each}", cwd=self._origin)) for each in branches}
        equal("each is one commit", commits, {branch: len(files) for branch, files in due.items()})
