"""Worktree runs that earlier releases stored, with their repository, open whole."""

from contextlib import suppress

import pytest
from support.stored import collect, unpack_repository

from subagent_cli import Session
from subagent_cli.store.codec import FORMAT
from subagent_cli.worktrees import adoption


@pytest.mark.parametrize(("version", "moved"), [(2, False), *((each, True) for each in range(1, FORMAT + 1))])
def test_each_run_has_the_work_that_it_had(world, version, moved):
    diffs = unpack_repository(world, version)
    if moved:
        world.project = world.project.rename(world.root / "moved")
    with world.entered():
        session = Session()
        session.prune("999d", all_sessions=True)
        # In format 2, a child has made the branch `side` in the user's repository.
        assert "private" not in world.git("log", "--all", "--name-only", "--ignore-missing", "^side")
        collect(world)
        assert {name: session.get(name).diff().decode().removesuffix("\n") for name in diffs} == diffs
        assert session.get("unapplied").status().ignored_files == ["report.log"]
        assert session.get("half-applied").apply() == ["applied-second"]
        assert session.get("unapplied").apply() == ["committed", "loose"]
        [kept] = session.kept_worktrees(all_sessions=True)
        session.delete_worktree(kept)
        for run in session.runs():
            run.remove(force=True)
    assert {*world.git("for-each-ref", "--format=%(refname:short)").split()} <= {"main", "pr", "side"}
    left = [
        *world.project.glob(".git/subagent/**/*"),
        *world.project.glob(".git/worktrees/*"),
        *world.state.glob("support/*"),
    ]
    assert [path for path in left if "sandboxed" not in path.parts] == [], "only the note of a sandbox outlasts its run"


@pytest.mark.parametrize("step", ["_relink_submodules", "remove_folder", "branch.show_commits"])
def test_a_conversion_that_is_cut_off_is_done_again(world, monkeypatch, step):
    diffs = unpack_repository(world, 2)

    def dying(*_):
        raise KeyboardInterrupt

    with world.entered():
        for name, diff in diffs.items():
            with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
                patch.setattr(f"{adoption.__name__}.{step}", dying)
                Session().get(name).diff()
            assert Session().get(name).diff().decode().removesuffix("\n") == diff
