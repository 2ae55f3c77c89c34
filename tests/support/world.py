"""A private HOME, tmux server, state folder and model, in which the installed command runs the real Pi."""

import itertools
import json
import os
import shlex
import shutil
import subprocess
import sys
import threading
import time
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil

from subagent_cli import Session
from subagent_cli.store.roster import roster_of
from support.commands import Commands
from support.inproc import InProcess
from support.model import DEADLINE, Model

SUBAGENT = str(Path(sys.executable).parent / "subagent")
_PROGRAMS = "git git-lfs bwrap pi node tmux sh bash sed rm mv cp ln cat mkdir touch env ls head tail tee grep tr chmod"
_PROGRAMS += " true false sleep wc fd rg subagent"
ROOTS = os.environ.get("SUBAGENT_TEST_ROOTS") or os.urandom(3).hex()
"""Part of the path of each world of this process."""


def until(condition, what="the condition", deadline=DEADLINE):
    """Wait for a condition to be true, and return its value. A costly one is asked less often, to spare the cores."""
    end = (asked := time.monotonic()) + deadline
    while not (value := condition()):
        now = time.monotonic()
        assert now < end, f"timed out waiting for {what() if callable(what) else what}"
        time.sleep(min(1.5, 0.03 + 3 * (now - asked)))
        asked = time.monotonic()
    return value


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def command_line(process):
    """Empty once it has ended."""
    try:
        return process.cmdline()
    except psutil.Error:
        return []


def _new_root():
    """It is short, for tmux's socket. A path is used again, since Pi keeps the compiled bridge by its path."""
    root = next(path for number in itertools.count() if not (path := Path(f"/tmp/sa-{ROOTS}{number:02}")).exists())
    root.mkdir(0o700)
    return root.resolve()


class World(Commands):
    runs_in_process = False
    """`run` calls the command's own code in this process, which spares it a start of Python."""

    def __init__(self, command=SUBAGENT):
        self.command = command
        self.root = _new_root()
        self.home, self.project = self.root / "home", self.root / "project"
        self.agent, self.state = self.home / ".pi/agent", self.root / "state"
        for folder in (self.agent, self.project):
            folder.mkdir(parents=True)
        self.model, self.inproc = Model(), InProcess(self)
        self.env = {
            "HOME": str(self.home),
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "SHELL": "/bin/sh",
            "TMUX_TMPDIR": str(self.root),
            "SUBAGENT_HOME": str(self.state),
            "PI_OFFLINE": "1",
        }
        self._started, self._extensions = [], []
        self.providers(scripted=self.model.provider())
        self.pi_settings(defaultProvider="scripted", defaultModel="one", retry={"baseDelayMs": 10})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.model.close()
        for process in self._started:
            process.kill()
            process.communicate()
        while processes := self.processes():
            for process in processes:
                with suppress(psutil.Error):
                    process.kill()
        shutil.rmtree(self.root)
        roster_of.cache_clear()

    @contextmanager
    def entered(self):
        """Put this very process in the world, to use the library."""
        with mock.patch.dict(os.environ, self.env, clear=True), chdir(self.project):
            yield

    def write(self, path, content):
        path = self.project / path
        path.parent.mkdir(parents=True, exist_ok=True)
        content = json.dumps(content) if isinstance(content, dict) else content
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def without_python(self, git=None):
        """A PATH with the usual programs. Without a Python on it, no turn spends time on making one."""
        (programs := self.root / "bin").mkdir()
        for name in _PROGRAMS.split():
            if path := (git if name == "git" else None) or shutil.which(name):
                (programs / name).symlink_to(path)
        return str(programs)

    def config(self, text):
        return self.write(self.state / "config.toml", text)

    def providers(self, **providers):
        self.write(self.agent / "models.json", {"providers": providers})

    def speak(self, api):
        self.providers(scripted=self.model.provider(api=api))
        self.pi_settings(transport="sse")

    def extension(self, source):
        """One that every Pi loads. It is JavaScript, since Pi takes a second to compile new TypeScript."""
        path = self.write(self.agent / f"e{time.monotonic_ns()}.mjs", source)
        self._extensions.append(str(path))
        self.pi_settings(extensions=self._extensions)

    def pi_settings(self, **settings):
        path = self.agent / "settings.json"
        self.write(path, (json.loads(path.read_text()) if path.exists() else {}) | settings)

    def start(self, *arguments, env=None, **options):
        """The command, in the background."""
        options = {"cwd": self.project, "stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True} | options
        environment = {name: value for name, value in (self.env | (env or {})).items() if value is not None}
        process = subprocess.Popen([self.command, *arguments], env=environment, stderr=subprocess.PIPE, **options)
        self._started.append(process)
        return process

    def finish(self, process, status=0, input=None):
        """What a command printed. `status` is what it must exit with; None takes any."""
        stdout, stderr = process.communicate(input, timeout=2 * DEADLINE)
        self._started.remove(process)
        assert "Traceback" not in str(stderr), stderr
        assert status in (None, process.returncode), f"{process.args[1:]} exited {process.returncode}: {stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def run(self, *arguments, status=0, input=None, **options):
        is_own_code = self.command == SUBAGENT and "PYTHONPATH" not in self.env | (options.get("env") or {})
        is_plain = options.keys() <= {"env", "cwd"} and threading.current_thread() is threading.main_thread()
        if self.runs_in_process and is_own_code and is_plain and arguments[:1] != ("watch",):
            return self.inproc.run(*arguments, status=status, input=input or "", **options)
        if input is not None:
            options["stdin"] = subprocess.PIPE
        return self.finish(self.start(*arguments, **options), status, input)

    def spawn(self, *arguments, **options):
        return self.out("spawn", "-q", *arguments, **options)

    def idle(self, *arguments, **options):
        """A run that has answered its first task."""
        handle = self.spawn(*(arguments or ["first"]), **options)
        if self.command == SUBAGENT:
            turn = self._session().get(handle).wait(2 * DEADLINE)
            assert turn.ok, turn.error
        else:
            self.run("wait", handle)
        return handle

    def busy(self, task="task", *arguments, **options):
        """A run in the middle of a reply, and that reply."""
        reply = self.model.hold(task, f"working on {task}")
        handle = self.spawn(task, *arguments, **options)
        return handle, reply.wait()

    def waiting(self, *arguments, handle, **options):
        """A command in the background that has got as far as listening to the run's worker."""
        process = self.start(*arguments, **options)
        until(lambda: process.poll() is not None or psutil.Process(process.pid).net_connections("unix"), handle)
        return process

    def status(self, handle):
        """As `status --json` prints it. The library is asked, since a command takes long to start."""
        if self.command != SUBAGENT:
            return self.json("status", handle)
        return json.loads(json.dumps(self._session().get(handle).status(), default=vars))

    def runs(self, *flags, **options):
        """As `list --json` prints them."""
        return self.inproc.json("list", *flags, **options)

    def finding(self, name, env=None):
        """What `doctor` says of one thing. It is given no Pi, which it would start three times."""
        findings = self.json("doctor", env={"SUBAGENT_PI": "/nonesuch", **(env or {})}, status=1)
        return next(each for each in findings if each["name"] == name)

    def _session(self):
        return Session(cwd=self.project, env=self.env)

    def reaches(self, handle, **wanted):
        def look():
            status = self.status(handle)
            return status if status.items() >= wanted.items() else None

        return until(look, lambda: f"{wanted} in {self.status(handle)}")

    def folder(self, handle):
        return (self.state / "handles" / handle).resolve()

    def journal(self, handle):
        return json_lines(self.folder(handle) / "journal.jsonl")

    def events(self, handle, kind):
        return [event for event in self.journal(handle) if event["event"] == kind]

    def transcript(self, handle):
        return json_lines(self.folder(handle) / "transcript.jsonl")

    def delivered(self, handle):
        """The texts of the accepted messages that are in the transcript, in order."""
        entries = [entry for entry in self.transcript(handle) if entry["type"] == "custom_message"]
        return [entry["content"][0]["text"] for entry in entries if (entry.get("details") or {}).get("id")]

    def processes(self, handle=None):
        """What runs in this world, known by its tmux folder; with a handle, that child's Pi and tools."""
        found = []
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                if self.has(process := psutil.Process(pid), handle):
                    found.append(process)
        return found

    def has(self, process, handle=None):
        environment = process.environ()
        ours = environment.get("TMUX_TMPDIR") == str(self.root) and process.pid != os.getpid()
        return ours and handle in (None, environment.get("SUBAGENT_RUN")) and is_alive(process)

    def programs(self, handle):
        """The names of a child's processes. One may end while it is looked at."""
        names = []
        for process in self.processes(handle):
            with suppress(psutil.Error):
                names.append(process.name())
        return names

    def worker(self, handle):
        pid = self.tmux("display", "-p", "-t", f"=pi-subagent-{handle}:", "#{pane_pid}")
        return psutil.Process(int(pid))

    def holders(self):
        return [each for each in self.processes() if "subagent_cli.runtime.holder" in command_line(each)]

    def holder(self):
        """For a moment, what a holder starts looks like a second one."""
        return until(lambda: found if len(found := self.holders()) == 1 else None, "one holder")[0]

    def pi(self, handle):
        """A worker also adopts what tools leave behind, and their ids are lower once the system's have wrapped."""
        return min(until(lambda: self.worker(handle).children(), f"the Pi of {handle}"), key=psutil.Process.create_time)

    def tmux(self, *arguments, server="default", check=True):
        command = ["tmux", "-u", "-L", server, *arguments]
        result = subprocess.run(command, env=self.env, cwd=self.project, capture_output=True, text=True, timeout=30)
        assert not (check and result.returncode), result.stderr
        return result.stdout.rstrip("\n")

    def git(self, *arguments, cwd=None, input=None):
        identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        options = {"env": self.env, "cwd": cwd or self.project, "input": input, "text": True}
        return subprocess.check_output(["git", *identity, *arguments], **options).rstrip("\n")

    def repository(self, files):
        """Make the project a repository with one commit, on the branch `main`."""
        self.git("init", "-q", "-b", "main")
        for path, content in files.items():
            self.write(path, content)
        self.git("add", "-A")
        self.git("commit", "-qm", "The first commit")

    def sessions(self):
        return self.tmux("list-sessions", "-F", "#{session_name}", check=False).split()

    def pane(self, handle):
        return Screen(self, f"pi-subagent-{handle}")

    def terminal(self, *command, width=120, height=40, env=None, server="terminal"):
        """A person's terminal, running a command. It is a pane of a second tmux server, hidden from the command."""
        name = f"t{time.monotonic_ns()}"
        hidden = [] if server == "default" else ["-u", "TMUX", "-u", "TMUX_PANE"]
        variables = [f"{key}={value}" for key, value in (env or {}).items()]
        script = f'{shlex.join(["env", *hidden, *variables, *map(str, command)])}; echo "[exit $?]"; exec cat'
        self.tmux("new", "-d", "-s", name, "-x", str(width), "-y", str(height), "sh", "-c", script, server=server)
        return Screen(self, name, server)


class Screen:
    """A pane, read and typed into as a person would."""

    def __init__(self, world, session, server="default"):
        self.session = session
        self._tmux = lambda verb, *rest: world.tmux(verb, "-t", f"={session}:", *rest, server=server)

    def text(self, *flags):
        return self._tmux("capture-pane", "-p", *flags)

    def shows(self, text):
        until(lambda: text in self.text("-J"), lambda: f"{text!r} on this screen:\n{self.text()}")
        return self.text()

    def hides(self, text):
        until(lambda: text not in self.text("-J"), lambda: f"{text!r} to leave this screen:\n{self.text()}")

    def press(self, *keys):
        self._tmux("send-keys", *keys)

    def enter(self, text):
        self._tmux("send-keys", "-l", text)
        self.shows(text)
        self.press("Enter")

    def process(self):
        return psutil.Process(int(self._tmux("display", "-p", "#{pane_pid}"))).children()[0]


def json_lines(path):
    entries = []
    for line in path.read_bytes().split(b"\n"):
        with suppress(ValueError):
            entries.append(json.loads(line))
    return entries
