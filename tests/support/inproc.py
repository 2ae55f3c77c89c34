"""The command line in this very process, and runs that are stored with no worker and no Pi."""

import io
import json
import os
import signal
import subprocess
import sys
from contextlib import chdir, contextmanager
from unittest import mock

from subagent_cli import cli
from subagent_cli.core import decisions
from subagent_cli.core import events as ev
from subagent_cli.core.failures import Cause
from subagent_cli.pi.environment import changed, unattended
from subagent_cli.runtime.recorder import Recorder
from subagent_cli.runtime.worker.own_worktree import OwnWorktree
from subagent_cli.store import line
from subagent_cli.store.bell import ring
from subagent_cli.store.journal import Journal
from subagent_cli.store.paths import Home
from subagent_cli.store.roster import roster_of
from subagent_cli.store.settings import load_settings
from support.commands import Commands
from support.model import DEADLINE

_NOW = "2026-01-01T00:00:00.000Z"
_USAGE = {"input": 100, "output": 10, "cacheRead": 0, "cacheWrite": 0, "totalTokens": 110, "cost": {"total": 0.01}}


class InProcess(Commands):
    """It borrows the process's environment, folder and streams, so it is for one thread at a time."""

    def __init__(self, world):
        self.world = world

    def run(self, *arguments, status=0, input="", env=None, cwd=None):
        stdin, stdout, stderr = (_stream(text) for text in (input, "", ""))
        arguments = [*map(os.fsdecode, arguments)]
        roster_of.cache_clear()
        with (
            mock.patch.dict(os.environ, changed(self.world.env, env or {}), clear=True),
            chdir(cwd or self.world.project),
            mock.patch.multiple(sys, argv=["subagent", *arguments], stdin=stdin, stdout=stdout, stderr=stderr),
            _deadline(arguments),
        ):
            code = cli._run()
        printed, said = (each.buffer.getvalue().decode() for each in (stdout, stderr))
        assert status in (None, code), f"{arguments} exited {code}: {said}"
        return subprocess.CompletedProcess(arguments, code, printed, said)

    def unstarted(self, *arguments, **options):
        """A run whose task still waits. With no worker, it reads `interrupted`."""
        with mock.patch("subagent_cli.verbs.spawn_draft.launch"):
            return self.out("spawn", "-q", *arguments, **options)

    def stored(self, task="first", *arguments, does=None, answer=None, error=None, **options):
        """A run that has answered its task, as a reboot leaves it. A real Pi can carry it on."""

        def launch(_caller, run, *_, **__):
            self.play(run.handle, does, answer, error)

        # The run's lock is held until `launch` returns, so nobody who watches finds the run interrupted.
        with mock.patch("subagent_cli.verbs.spawn_draft.launch", launch):
            handle = self.out("spawn", "-q", task, *arguments, **options)
        ring(self._folder(handle))
        return handle

    def follow_up(self, handle, text, does=None, answer=None):
        Journal(self._folder(handle)).append(ev.Accepted(os.urandom(8).hex(), "prompt", text))
        return self.play(handle, does, answer)

    def play(self, handle, does=None, answer=None, error=None):
        """Take the run's next message as a worker and its Pi would. Returns what the shell command `does` printed."""
        run = self._folder(handle)
        journal, settings = Journal(run), load_settings(run)
        own = OwnWorktree(journal, settings, self.world.env) if settings.worktree else None
        message = _waiting(journal)[0]
        journal.append(ev.PiReady("scripted/one", "medium", None))
        _add_entry(run, settings, _delivered(message))
        recorder = Recorder(journal, settings)
        recorder.catch_up()
        printed = self._shell(does, settings, own) if does else None
        _add_entry(run, settings, _reply(answer or f"re: {message.text}", error))
        recorder.catch_up()
        if own:
            own.before_judging()
        if error:
            journal.decide(decisions.give_up, recorder.work(), Cause(error))
        elif settings.verification.schema:
            journal.decide(decisions.judge, recorder.work(), decisions.Passed(answer), 0)
        else:
            journal.decide(decisions.answer, recorder.work()._replace(has_checks=False))
        line.leave(run)
        return printed

    def _folder(self, handle):
        return Home(str(self.world.state)).find(handle)

    def _shell(self, command, settings, own):
        env = unattended(self.world.env)
        if own:
            own.before_command()
            env = changed(env, own.mirror.for_tools(self.world.env))
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.run(["bash", "-c", command], cwd=settings.cwd, env=env, text=True, **streams).stdout


@contextmanager
def _deadline(arguments):
    def give_up(*_):
        raise AssertionError(f"{arguments} has not ended")

    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(2 * DEADLINE)
    try:
        yield
    finally:
        signal.alarm(0)
        for number, handler in handlers.items():  # A command that is about to end ignores these.
            signal.signal(number, handler)


def _stream(text):
    return io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", "replace", newline="", write_through=True)


def _waiting(journal):
    ids = {message.id for message in journal.refresh().pending}
    return [event for event, *_ in journal.records() if isinstance(event, ev.Accepted) and event.id in ids]


def _delivered(message):
    content = [{"type": "text", "text": message.text}]
    return {"type": "custom_message", "customType": "subagent", "content": content, "details": {"id": message.id}}


def _reply(text, error):
    ending = {"content": [{"type": "text", "text": text}], "stopReason": "stop"}
    if error:
        ending = {"content": [], "stopReason": "error", "errorMessage": error}
    source = {"api": "openai-completions", "provider": "scripted", "model": "one", "timestamp": 0}
    return {"type": "message", "message": {"role": "assistant", "usage": _USAGE} | source | ending}


def _add_entry(run, settings, entry):
    with open(run.transcript, "r+") as file:
        earlier = [json.loads(each) for each in file]
        if not earlier:
            header = {"type": "session", "version": 3, "id": run.handle, "timestamp": _NOW, "cwd": settings.cwd}
            print(json.dumps(header), file=file)
        parent = earlier[-1]["id"] if earlier[1:] else None
        print(json.dumps(entry | {"id": os.urandom(4).hex(), "parentId": parent, "timestamp": _NOW}), file=file)
