"""Where things are stored. Paths are plain strings, since `list` builds thousands of them.

Folders are 0700 and files 0600. A session whose name is not plain lower-case has a digest in its folder's name.

sessions/<session>/<handle>/
    run.json           "format", and the launch settings; a missing key has its default
    journal.jsonl      what happened, append-only
    state.json         the journal folded up to an offset, tied to it by a checksum; safe to delete
    ignored/           the ignored files that were kept from a packed worktree
    answers/           those of many runs that it has waited for
    answer             what a check is given
    changes.patch      the start of its diff, for the runs that come after it
    disputed.patch     its changes to protected files, while they wait for `accept`
    originals/         without a worktree: its folder as git objects, from before the turn
    reviewer           the handle of the run that is reviewing it
    cache/             a sandbox's cache
    transcript.jsonl   Pi's own session file
    outputs            the temporary files in which Pi kept long output, for `rm` to delete
    pi.log             the standard error of the last Pi
    worker.log         the traceback of a worker that failed
    crashes.json       Pi's note of its crash, kept from the file that the person's own Pi reads
    seen               when the run was last active, once a person has looked at its failure
sessions/<session>/holder.log   the traceback of a holder that failed
sessions/<session>/landing.log, verdicts/
                       what its landers did; how its plans' checks have fared, by command and tree
plans/<digest>.json    a plan or a shard of one: its session, file, repository, branch, check and tasks; .source has its
                       tables
aside/<handle>-try-N/  a worktree from before a fresh start, if a branch could not hold all of it
sessions/<session>/grants/   a file for each grant
sessions/<session>/pauses.json, removed.jsonl, guests/
                       its paused models; what its removed runs cost; what its model spawned in other sessions
sessions/<session>/claude-<conversation>.json, codex-thread
                       the reports that Claude Code was given; the thread that is still owed notices
budgets/<session>      its budget. What is spent is added up from journals and transcripts
sessions/<session>/subtotal.json   that sum for the runs that are not spending; safe to delete
claims/<handle>        an empty file for each run that may still write the paths of its `only_write`
handles/<handle>       a relative link to the run's folder
bridges/<digest>/      the bridge, as workers of one version give it to Pi
worktrees/<handle>/    its worktree
support/<handle>/      what goes with that: our index, its Python, its supplies, and a sandboxed child's git folder
kept/<handle>          a link to the session of a worktree that has outlived its run
trials/land-<digest>/  the scratch worktree of a `land`
"""

import os
import re
from typing import NamedTuple

from .files import entries, make_folder

SHARED_SESSION = "shell"
"""The session of all terminals in which none is named."""
_HANDLE = re.compile("[0-9a-f]{6}")


def is_handle(text: str) -> bool:
    return _HANDLE.fullmatch(text) is not None


def new_handle() -> str:
    return os.urandom(3).hex()


class _Inside:
    """The path of a file or folder in the folder that has this attribute."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, folder: "Home | SessionFolder | RunFolder", _: type) -> str:
        return f"{folder.path}/{self._name}"


class Home(NamedTuple("Home", [("path", str)])):
    """The state folder."""

    handles = _Inside("handles")
    locks = _Inside("locks")
    watchers = _Inside("watchers")
    trials = _Inside("trials")
    budgets = _Inside("budgets")
    bridges = _Inside("bridges")
    plans = _Inside("plans")
    claims = _Inside("claims")
    aside = _Inside("aside")
    """What no branch could hold of the worktrees of runs that have started afresh."""
    kept = _Inside("kept")
    """For each worktree that has outlived its run, a link to that run's session."""

    def lock(self, name: str) -> str:
        make_folder(self.locks)
        return f"{self.locks}/{name}"

    def session(self, name: str) -> "SessionFolder":
        """Any name is safe: one that could escape, or collide on a disk that ignores case, gets a digest."""
        if not re.fullmatch("[a-z0-9][a-z0-9_.-]{0,63}", name):
            import hashlib

            readable = re.sub("[^a-z0-9]+", "-", name.lower())[:24].strip("-")
            name = f"{readable}~{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:16]}"
        return SessionFolder(self, f"{self.path}/sessions/{name}")

    def sessions(self) -> list["SessionFolder"]:
        return [SessionFolder(self, f"{self.path}/sessions/{name}") for name in entries(f"{self.path}/sessions")]

    def runs(self) -> list["RunFolder"]:
        return [run for session in self.sessions() for run in session.runs()]

    def find(self, handle: str) -> "RunFolder | None":
        link = f"{self.handles}/{handle}"
        try:
            session = os.path.basename(os.path.dirname(os.readlink(link))) if is_handle(handle) else None
        except OSError:
            return None
        run = SessionFolder(self, f"{self.path}/sessions/{session}").run(handle)
        return run if session and os.path.isdir(run.path) else None


class SessionFolder(NamedTuple("SessionFolder", [("home", Home), ("path", str)])):
    parents = _Inside("parents")
    announcer_lock = _Inside("announcer.lock")
    holder_log = _Inside("holder.log")
    line = _Inside("line.json")
    pauses = _Inside("pauses.json")
    filling = _Inside("filling.lock")
    verdicts = _Inside("verdicts")
    landing_log = _Inside("landing.log")
    removed = _Inside("removed.jsonl")
    """What its removed runs cost."""
    subtotal = _Inside("subtotal.json")
    guests = _Inside("guests")
    """A file for each run that its model has spawned in another session."""

    @property
    def budget(self) -> str:
        return f"{self.home.budgets}/{os.path.basename(self.path)}"

    def holder_lock(self, number: int) -> str:
        """A session has a further holder for when those before it can open no more files."""
        return f"{self.path}/holder{number or ''}.lock"

    def holder_socket(self, number: int) -> str:
        return f"{self.path}/holder{number or ''}.sock"

    def run(self, handle: str) -> "RunFolder":
        return RunFolder(self, handle, f"{self.path}/{handle}")

    def runs(self) -> list["RunFolder"]:
        return [self.run(name) for name in entries(self.path) if is_handle(name)]

    def reserve(self, preferred: str | None = None) -> "RunFolder":
        """Claim a handle that no run of this user has. Its folder does not exist yet, and its link is not synced."""
        handles = self.home.handles
        for folder in (self.path, handles, self.home.locks):
            make_folder(folder)
        while True:
            run, preferred = self.run(preferred or new_handle()), None
            if os.path.exists(run.worktree):
                continue
            try:
                os.symlink(os.path.relpath(run.path, handles), run.link)
            except FileExistsError:
                continue
            return run


class RunFolder(NamedTuple("RunFolder", [("session", SessionFolder), ("handle", str), ("path", str)])):
    settings = _Inside("run.json")
    journal = _Inside("journal.jsonl")
    cache = _Inside("state.json")
    transcript = _Inside("transcript.jsonl")
    pi_log = _Inside("pi.log")
    worker_log = _Inside("worker.log")
    pi_lock = _Inside("pi.lock")
    worker_lock = _Inside("worker.lock")
    send_lock = _Inside("send.lock")
    wait_lock = _Inside("wait.lock")
    proxy_socket = _Inside("proxy.sock")
    ignored = _Inside("ignored")
    """The ignored files that were kept from its packed worktree."""
    seen = _Inside("seen")
    """When the run had last been active, at the time that a person last looked at its failure."""
    renewing = _Inside("renewing")
    """The bridge writes its Pi's process id here for as long as that renews a login."""
    sessions = _Inside("sessions")
    """When each POSIX session of its tools and checks began, and when its leader ended."""
    outputs = _Inside("outputs")
    """The names of the files in which Pi has kept long output."""
    answer = _Inside("answer")
    """What a check is given as the answer."""
    answers = _Inside("answers")
    """Those of the runs that it has waited for, if they are many."""
    patch = _Inside("changes.patch")
    """The start of its worktree's diff at the end of the last turn, for the runs that come after it."""
    disputed_patch = _Inside("disputed.patch")
    reviewer = _Inside("reviewer")
    """The handle of the run that is reviewing it, and the tree that it reviews."""
    pane_pipe = _Inside("pane.pipe")
    """The shell in a pane that the holder has made waits on this."""

    @classmethod
    def at(cls, path: str) -> "RunFolder":
        session, handle = os.path.split(path)
        return SessionFolder(Home(os.path.dirname(os.path.dirname(session))), session).run(handle)

    @property
    def draft(self) -> "RunFolder":
        """A run is built under another name, and moved aside to be deleted, so that nobody finds half of one."""
        return self._replace(path=f"{self.session.path}/.new-{self.handle}")

    @property
    def doomed(self) -> str:
        return f"{self.session.path}/.old-{self.handle}"

    @property
    def link(self) -> str:
        return f"{self.session.home.handles}/{self.handle}"

    @property
    def control_lock(self) -> str:
        """Outside the folder, so that it can be held while the folder is deleted."""
        return f"{self.session.home.locks}/{self.handle}"

    @property
    def worktree(self) -> str:
        """Outside the folder, since it may be kept when the run is deleted."""
        return f"{self.session.home.path}/worktrees/{self.handle}"

    @property
    def worker_socket(self) -> str:
        """It goes through the link, which is the shorter path."""
        return f"{self.link}/worker.sock"

    @property
    def launch_socket(self) -> str:
        """Outside the folder, since a worker may be started before the folder is made."""
        return f"{self.session.home.locks}/{self.handle}.sock"

    @property
    def tmux_session(self) -> str:
        return f"pi-subagent-{self.handle}"
