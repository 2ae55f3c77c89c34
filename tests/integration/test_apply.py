"""Nobody's bytes are lost to `apply`, `rm` or `prune`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.checkouts import edited, tree
from support.shop import LINES

from subagent_cli import RunError, Session, StorageError
from subagent_cli.worktrees import checkout

# Runs the command, and kills it in place of its nth call that moves or deletes a file.
DYING = """import os, signal, sys
left = int(sys.argv.pop(1))
def counted(real):
    def call(*arguments, **options):
        global left
        if (left := left - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return real(*arguments, **options)
    return call
os.link, os.rename, os.replace, os.unlink = map(counted, (os.link, os.rename, os.replace, os.unlink))
from subagent_cli.worktrees import checkout
checkout.swap = counted(checkout.swap)
from subagent_cli.__main__ import main
main()"""


def killed(world, calls, *arguments):
    command = [sys.executable, "-c", DYING, str(calls), *arguments]
    return subprocess.run(command, env=world.env, cwd=world.project, capture_output=True).returncode == -9


def contents(folder):
    return {str(path.relative_to(folder)): data for path, (_, data) in tree(folder).items() if data is not False}


@pytest.mark.parametrize(
    ("name", "before", "by_rename"),
    [("a", "a", False), ("z", "z", True), ("a", "z", False), ("gone", "a", False), ("new", "a", True)],
)
@pytest.mark.parametrize("disk_swaps", [True, False])
def test_a_save_while_apply_runs_is_kept_and_named(world, inproc, monkeypatch, name, before, by_rename, disk_swaps):
    world.repository({"a": "old", "gone": "old", "z": "old"})
    handle, swap = edited(inproc, "echo new | tee a new > z; rm gone"), checkout.swap
    expected, editor = contents(world.project) | {name: b"saved"}, (world.project / "a").open("r+")

    def saving(source, target):
        if target.endswith(f"project/{before}"):
            if name == "a":  # An editor that has the file open.
                editor.write("saved")
                editor.close()
            else:
                world.write("draft" if by_rename else name, "saved").rename(world.project / name)
        return disk_swaps and swap(source, target)

    with world.entered(), monkeypatch.context() as patch, pytest.raises(RunError, match=f"while `apply` ran: {name}$"):
        patch.setattr(checkout, "swap", saving)
        Session().get(handle).apply()
    assert contents(world.project) == expected


def test_a_save_after_the_snapshot_is_kept_too(world, inproc):
    world.repository({"a": "old", "z": "old", ".gitattributes": "z filter=saves"})
    handle = edited(inproc, "echo new | tee a > z")
    world.git("config", "filter.saves.smudge", f"echo saved > {world.project}/a; cat")
    assert "while `apply` ran: a" in inproc.run("apply", handle, status=1).stderr
    assert [(world.project / name).read_text() for name in "az"] == ["saved\n", "old"]


def test_an_apply_that_is_killed_anywhere_hides_nothing_and_the_next_finishes(world, inproc):
    files = {f"old/{number}": f"{number}\n{LINES}" for number in range(3)} | {"file": "a file"}
    world.repository(files)
    handle = edited(inproc, "git mv old new; echo child >> new/0; rm file; mkdir file; touch file/inner")
    state, calls = world.project / f".git/subagent/states/{handle}.json", 0
    unapplied = state.read_text()
    while True:
        world.git("clean", "-fdq")
        world.git("checkout", "-q", ".")
        state.write_text(unapplied)
        world.write("old/0", f"the user's\n{files['old/0']}")
        if not killed(world, calls := calls + 1, "apply", handle):
            break
        found = contents(world.project)
        assert all(f"old/{number}" in found or f"new/{number}" in found for number in range(3))
        assert any(found.get(f"{folder}/0", b"").startswith(b"the user's") for folder in ("old", "new"))
        inproc.run("apply", handle)
        found = contents(world.project)
        assert found.keys() == {".git/index", "new/0", "new/1", "new/2", "file/inner"}
        assert found["new/0"].decode() == f"the user's\n{files['old/0']}child\n"
    assert calls > 8


def test_half_of_a_worktree_is_never_taken_for_the_childs_work(world, inproc):
    world.repository({f"f{number}": "x" for number in range(30)})
    inproc.run("apply", handle := edited(inproc, "touch new"))
    before = contents(world.project)
    inproc.run("stop", handle)
    assert killed(world, 15, "rm", handle)
    assert "is gone" in inproc.run("apply", handle, status=1).stderr
    assert contents(world.project) == before
    assert inproc.json("rm", handle)["kept_worktree"] is None
    assert list((world.state / "worktrees").iterdir()) == []
    assert world.git("for-each-ref", "--format=%(refname:short)") == "main"


def test_prune_finishes_an_rm_that_was_killed_after_the_run_had_gone(world, inproc):
    world.repository({"a": ""})
    inproc.run("stop", handle := edited(inproc, "touch new"))
    (folder := world.folder(handle)).rename(folder.with_name(f".old-{handle}"))
    assert f"worktrees/{handle}" in inproc.run("prune").stderr
    inproc.run("prune", "--worktrees", "--force")
    assert world.git("for-each-ref", "--format=%(refname:short)") == "main"


def test_what_a_clean_filter_hides_is_kept(world, inproc):
    world.repository({"book": "code\n", "text": "a\r\nb\r\n", ".gitattributes": "book filter=strip\ntext text"})
    world.git("config", "filter.strip.clean", "grep -v output")
    book = world.write("book", "code\noutput\n")
    handle = edited(inproc, "echo more >> book; echo c >> text")
    assert "clean filter hides part of these" in inproc.run("apply", handle, status=1).stderr
    assert inproc.json("apply", handle, "--exclude", "book")["files"] == ["text"]
    assert book.read_text() == "code\noutput\n"


@pytest.mark.parametrize("driver", ["true", "git merge-file --ours %A %O %B", "cp %B %A"])
def test_a_merge_driver_drops_nobodys_change_without_a_word(world, inproc, driver):
    world.repository({"a": LINES, ".gitattributes": "a merge=mine"})
    world.git("config", "merge.mine.driver", driver)
    handle = edited(inproc, "sed -i.old 's/line 3$/child/; s/line 30/more/' a; rm a.old; touch b")
    mine = world.write("a", LINES.replace("line 3\n", "user\n"))
    result = inproc.run("apply", handle, status=int(driver.startswith("cp")))
    assert ("merge driver" in result.stderr, "user" in mine.read_text()) == (True, True)
    assert inproc.json("rm", handle)["kept_worktree"]


def test_a_file_in_the_way_can_be_excluded_and_an_unfinished_turn_is_named(world, inproc):
    world.repository({".gitignore": "node_modules/\n"})
    world.write("node_modules/dep", "")
    handle = inproc.stored("task", "--worktree", does="touch node_modules work", error="overloaded")
    assert "--exclude" in inproc.run("apply", handle, status=1).stderr
    assert "did not complete" in inproc.run("apply", handle, "--exclude", "node_modules").stderr
    assert [(world.project / path).is_file() for path in ("work", "node_modules/dep")] == [True, True]


def test_rm_keeps_a_worktree_in_use_and_only_prune_worktrees_force_deletes_it(world, inproc):
    world.repository({"a": ""})
    handle = edited(inproc, "mkdir -p locked/in; touch locked/in/file; chmod -R a-w locked", "--session", "mine")
    worktree = Path(world.status(handle)["worktree"])
    guest = inproc.stored("x", "--cwd", worktree)
    assert f"in which the run {guest} works" in inproc.run("rm", "--force", handle).stderr
    assert f"{guest} works in it" in inproc.run("prune", "--worktrees", "--force", status=1).stderr
    inproc.run("rm", guest)
    assert str(worktree) in inproc.run("prune", "--force", "--session", "mine").stderr
    inproc.run("prune", "--worktrees", status=2)
    inproc.run("prune", "--worktrees", "--force", "--session", "other")
    inproc.run("prune", "--worktrees", "--force", "--dry-run")
    assert worktree.exists()
    assert inproc.out("prune", "--worktrees", "--force") == f"{handle} removed"
    assert (list(worktree.parent.iterdir()), world.git("for-each-ref", "--format=%(refname:short)")) == ([], "main")


def test_rm_does_not_say_removed_of_what_it_could_not_delete(world, inproc, monkeypatch):
    world.repository({"a": ""})
    handle, unlink = edited(inproc, "touch stuck"), os.unlink

    def refusing(path, **options):
        if str(path).endswith("stuck"):
            raise PermissionError(1, "Operation not permitted", path)
        unlink(path, **options)

    with world.entered(), monkeypatch.context() as patch, pytest.raises(StorageError, match="cannot delete all of"):
        patch.setattr(os, "unlink", refusing)
        Session().get(handle).remove(force=True)
    assert inproc.out("rm", "--force", handle) == f"{handle} removed"
