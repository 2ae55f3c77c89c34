"""Trying a task again: afresh, with another prompt, or with `resume --all`."""

from pathlib import Path

import pytest
from support.night import Night

from subagent_cli.core import events as ev
from subagent_cli.core.failures import Cause
from subagent_cli.core.usage import Tally
from subagent_cli.store.journal import Journal
from subagent_cli.verbs import fresh


@pytest.fixture
def night(world, monkeypatch):
    return Night(world, monkeypatch)


def test_a_fresh_start_keeps_the_handle_the_answers_and_the_work(night, world, inproc):
    night.batch(a={}, b={})
    night.work("b", "touch b")
    night.land()
    night.work("a", "touch wrong audit.log", "My first try", error=None)
    handle = night.folder("a").handle
    said = inproc.run("resume", "a", "--fresh").stderr
    assert night.work("a", "ls wrong audit.log b 2>&-; touch right", "My second try") == "b\n"
    night.land()
    assert (night.folder("a").handle, world.git("diff", "--name-only", "main", "pr").split()) == (
        handle,
        ["b", "right"],
    )
    assert [inproc.out("wait", "a", "--turn", turn) for turn in "12"] == ["My first try", "My second try"]
    assert (f"the branch subagent/{handle}-try-1" in said, world.git("show", f"subagent/{handle}-try-1:wrong")) == (
        True,
        "",
    )
    assert (Path(said.split()[-1]) / "worktree/audit.log").exists()


@pytest.mark.parametrize("step", ["take_over", "set_aside", "create", "start_afresh"])
def test_a_fresh_start_that_is_cut_off_is_finished_by_any_resume(night, world, inproc, monkeypatch, step):
    world.git("branch", "base")
    world.git("commit", "-q", "--allow-empty", "-m", "Later")
    night.batch({}, a={"worktree": True, "base": "base"})
    night.work("a", "touch wrong", error="lost its way")
    real = getattr(fresh, step)

    def then_killed(*arguments):
        real(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(fresh, step, then_killed)
        inproc.run("resume", "a", "--fresh", status=130)
    inproc.run("resume", "--all")
    assert night.work("a", "ls wrong 2>&-; git log --format=%s") == "The first commit\n"
    handle = night.folder("a").handle
    assert (world.delivered(handle), world.git("branch", "--list", "*-try-*").split()) == (
        ["Do a"] * 2,
        [f"subagent/{handle}-try-1"],
    )


def test_an_edited_prompt_starts_afresh_what_has_failed_or_never_begun(night, world, inproc):
    tasks = {"done": {}, "failed": {}, "waiting": {"after": "failed"}}
    night.batch(**tasks)
    night.work("done", "touch done")
    night.work("failed", "touch wrong", error="lost its way")
    handle, edit = night.folder("failed").handle, {"prompt": "Do better"}
    assert "which has completed" in night.batch(status=2, **tasks | {"done": edit}).stderr
    assert "has changed since" in night.batch(status=2, **tasks | {"failed": edit | {"check": "true"}}).stderr
    tasks |= {"failed": edit, "waiting": {"after": "failed", "prompt": "Do more"}}
    night.batch(**tasks)
    night.work("failed", "touch right")
    night.batch(**tasks)
    night.land()
    night.work("waiting", "touch more")
    night.land()
    assert (night.folder("failed").handle, night.log()) == (handle, ["Do done", "Do better", "Do more"])


@pytest.mark.parametrize("command", [["resume", "--all"], ["batch", "plan.toml"]])
def test_resume_all_and_batch_retry_the_same_runs(night, world, inproc, command):
    endings = {
        "red": ("check_failed", "other"),
        "cut": ("truncated", "other"),
        "loop": ("over_limit", "loop"),
        "broke": ("error", "request"),
    }
    endings |= {"disputed": ("check_failed", "protected"), "done": ("completed", None)}
    night.batch({}, **{name: {} for name in endings})
    for name, (outcome, kind) in endings.items():
        night.work(name, "true")
        again = ev.TurnEnded(2, outcome, "", kind and Cause("why", kind), 0, Tally())
        Journal(night.folder(name)).append(again)
    inproc.run(*command)
    assert [each["name"] for each in world.runs() if each["pending"]] == ["red", "cut", "loop", "broke"]
