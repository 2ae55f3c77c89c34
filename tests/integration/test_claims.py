import os

import pytest

from subagent_cli.system.claims import Claim


@pytest.mark.parametrize(
    ("one", "other", "overlap"),
    [
        ("src/**", "src/api/**", True),
        ("src", "src/api/new.py", True),
        ("*.md", "docs/**", True),
        ("src/*.py", "src/a*", True),
        ("**/test_*.py", "src/[a-m]*/**", True),
        ("old.txt", "deep/**", True),
        ("src/api/**", "src/web/**", False),
        ("src/", "docs/", False),
        ("a.txt", "b.txt", False),
        ("*.py", "*.md", False),
        ("README.md", "src/**", False),
        ("src/[a-m]*.py", "src/[n-z]*.py", False),
        ("src/** !src/api/**", "src/api/**", False),
    ],
)
def test_overlap(tmp_path, one, other, overlap):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/old.txt").touch()
    first, second = (Claim(str(tmp_path), patterns.split()) for patterns in (one, other))
    assert bool(first.shared_path(second, os.environ)) == bool(second.shared_path(first, os.environ)) == overlap


@pytest.mark.parametrize("patterns", ["** !tests/", "** !tests", "* !/tests/", "** !tests/**"])
def test_an_exception_covers_a_folders_files(patterns):
    claim = Claim("/p", [*patterns.split(), "tests/kept.py"])
    paths = ["src/a.py", "tests/a.py", "tests/deep/b.py", "tests/kept.py"]
    assert [claim.covers(f"/p/{path}") for path in paths] == [True, False, False, True]


def test_apply_refuses_what_bash_changed_outside_the_claim(world, inproc):
    world.repository({"src/a": ""})
    handle = inproc.stored("task", "--worktree", "--only-write", "src/**", does="touch src/b stray")
    assert "stray" in inproc.run("apply", handle, status=1).stderr
    assert world.git("status", "--short") == ""


def test_a_claim_lasts_while_its_run_has_work_and_leaves_nothing_behind(world, inproc):
    first = inproc.unstarted("first", "--only-write", "src/**")
    assert first in inproc.run("spawn", "x", "--only-write", "src/a", status=2).stderr
    inproc.run("stop", first)
    assert not os.listdir(world.state / "claims")
    second = inproc.unstarted("second", "--only-write", "src/a")
    assert second in inproc.run("resume", first, status=2).stderr
    inproc.run("rm", "--force", second)
    third = inproc.unstarted("third", "--only-write", "src/a")
    assert os.listdir(world.state / "claims") == [third]
