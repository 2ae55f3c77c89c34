"""Where things are stored. Paths are plain strings, since `list` builds thousands of them."""

import os
import re
from typing import NamedTuple

from .files import entries, make_folder

_HANDLE = re.compile("[0-9a-f]{6}")


def is_handle(text: str) -> bool:
    return _HANDLE.fullmatch(text) is not None


class Home(NamedTuple):
    """The state folder."""

    path: str

    @property
    def handles(self) -> str:
        return f"{self.path}/handles"

    @property
    def watchers(self) -> str:
        return f"{self.path}/watchers"

    @property
    def trials(self) -> str:
        return f"{self.path}/trials"

    @property
    def kept(self) -> str:
        """For each worktree that has outlived its run, a link to that run's session."""
        return f"{self.path}/kept"

    @property
    def budgets(self) -> str:
        return f"{self.path}/budgets"

    @property
    def bridges(self) -> str:
        return f"{self.path}/bridges"

    def lock(self, name: str) -> str:
        make_folder(f"{self.path}/locks")
        return f"{self.path}/locks/{name}"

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


class SessionFolder(NamedTuple):
    home: Home
    path: str

    @property
    def parents(self) -> str:
        return f"{self.path}/parents"

    @property
    def announcer_lock(self) -> str:
        return f"{self.path}/announcer.lock"

    @property
    def holder_lock(self) -> str:
        return f"{self.path}/holder.lock"

    @property
    def holder_socket(self) -> str:
        return f"{self.path}/holder.sock"

    @property
    def holder_log(self) -> str:
        return f"{self.path}/holder.log"

    @property
    def line(self) -> str:
        return f"{self.path}/line.json"

    @property
    def pauses(self) -> str:
        return f"{self.path}/pauses.json"

    @property
    def budget(self) -> str:
        return f"{self.home.budgets}/{os.path.basename(self.path)}"

    @property
    def removed(self) -> str:
        """What its removed runs cost."""
        return f"{self.path}/removed.jsonl"

    @property
    def guests(self) -> str:
        """A file for each run that its model has spawned in another session."""
        return f"{self.path}/guests"

    @property
    def filling(self) -> str:
        return f"{self.path}/filling.lock"

    def run(self, handle: str) -> "RunFolder":
        return RunFolder(self, handle, f"{self.path}/{handle}")

    def runs(self) -> list["RunFolder"]:
        return [self.run(name) for name in entries(self.path) if is_handle(name)]

    def reserve(self) -> "RunFolder":
        """Claim a handle that no run of this user has. Its folder does not exist yet, and its link is not synced."""
        handles = self.home.handles
        for folder in (self.path, handles, f"{self.home.path}/locks"):
            make_folder(folder)
        while True:
            run = self.run(os.urandom(3).hex())
            if os.path.exists(run.worktree):
                continue
            try:
                os.symlink(os.path.relpath(run.path, handles), run.link)
            except FileExistsError:
                continue
            return run


class RunFolder(NamedTuple):
    session: SessionFolder
    handle: str
    path: str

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
    def settings(self) -> str:
        return f"{self.path}/run.json"

    @property
    def journal(self) -> str:
        return f"{self.path}/journal.jsonl"

    @property
    def cache(self) -> str:
        return f"{self.path}/state.json"

    @property
    def transcript(self) -> str:
        return f"{self.path}/transcript.jsonl"

    @property
    def ignored(self) -> str:
        """The ignored files that were kept from its packed worktree."""
        return f"{self.path}/ignored"

    @property
    def seen(self) -> str:
        """When the run had last been active, at the time that a person last looked at its failure."""
        return f"{self.path}/seen"

    @property
    def pi_log(self) -> str:
        return f"{self.path}/pi.log"

    @property
    def worker_log(self) -> str:
        return f"{self.path}/worker.log"

    @property
    def renewing(self) -> str:
        """The bridge writes its Pi's process id here for as long as that renews a login."""
        return f"{self.path}/renewing"

    @property
    def sessions(self) -> str:
        """When each POSIX session of its tools and checks began, and when its leader ended."""
        return f"{self.path}/sessions"

    @property
    def outputs(self) -> str:
        """The names of the files in which Pi has kept long output."""
        return f"{self.path}/outputs"

    @property
    def pi_lock(self) -> str:
        return f"{self.path}/pi.lock"

    @property
    def worker_lock(self) -> str:
        return f"{self.path}/worker.lock"

    @property
    def pane_pipe(self) -> str:
        """The shell in a pane that the holder has made waits on this."""
        return f"{self.path}/pane.pipe"

    @property
    def send_lock(self) -> str:
        return f"{self.path}/send.lock"

    @property
    def wait_lock(self) -> str:
        return f"{self.path}/wait.lock"

    @property
    def control_lock(self) -> str:
        """Outside the folder, so that it can be held while the folder is deleted."""
        return f"{self.session.home.path}/locks/{self.handle}"

    @property
    def worktree(self) -> str:
        """Outside the folder, since it may be kept when the run is deleted."""
        return f"{self.session.home.path}/worktrees/{self.handle}"

    # Sockets go through the link, which is the shorter path.
    @property
    def worker_socket(self) -> str:
        return f"{self.link}/worker.sock"

    @property
    def launch_socket(self) -> str:
        return f"{self.link}/launch.sock"

    @property
    def proxy_socket(self) -> str:
        return f"{self.path}/proxy.sock"

    @property
    def tmux_session(self) -> str:
        return f"pi-subagent-{self.handle}"
