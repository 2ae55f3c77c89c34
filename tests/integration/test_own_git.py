"""A child's git is its own."""

import os
import subprocess
import threading
import time

import pytest
from support.sandbox import either_way, needs_sandbox
from support.shop import COMMIT, LINES, both_gits

from subagent_cli import RunError


@both_gits
@either_way
def test_its_stash_config_hooks_and_branches_are_its_own(shop, sandbox):
    shop.sh("echo mine >> shared; git stash -q; git branch other")
    before = shop.own_things()
    child = shop.child(sandbox=sandbox)
    child.turn(
        "git stash; git stash pop; git config user.email bot@example.org; git branch -D other; git tag v1; "
        f"echo exit 1 > .git/hooks/pre-push; git switch -c side; touch new; {COMMIT} New; git log -1 --format=%ae"
    )
    assert child.output.endswith("bot@example.org")
    assert (shop.own_things(), (shop.folder / ".git/hooks/pre-push").exists()) == (before, False)
    assert (child.land(), shop.changed()) == ("landed", ["A new"])
    assert shop.sh("git log -1 --format='%ae %s' pr") == "user@localhost New"
    assert child.run.remove().kept_worktree is None
    assert shop.sh("git for-each-ref --format='%(refname:short)'").split() == ["main", "other", "pr", "stash"]
    assert [path.name for path in shop.folder.glob(".git/subagent/*")] == (["sandboxed"] if sandbox else [])


def test_two_children_that_stash_keep_their_own(shop):
    one, two = (shop.child(f"echo {name} >> shared; git stash") for name in ("one", "two"))
    assert "its stash" in one.warnings[0]
    for child, name in ((one, "one"), (two, "two")):
        child.turn("git stash pop")
        assert child.run.diff().decode().endswith(f"+{name}\n")


@both_gits
def test_it_has_the_users_settings_and_hooks_for_that_repository(shop):
    shop.write(shop.world.home / "work", "[user]\nemail = work@localhost")
    shop.sh(f"git config --global includeIf.gitdir:{shop.folder}/.path ~/work; git config alias.hi '!echo \"hi\"'")
    shop.write(".git/hooks/pre-commit", "#!/bin/sh\necho hooked").chmod(0o755)
    child = shop.child("git hi; git commit -q --allow-empty -m x; git log -1 --format=%ae")
    assert child.output.split() == ["hi", "hooked", "work@localhost"]


@pytest.mark.parametrize(
    "commits", [f"{COMMIT} Mine", "git commit -qa --amend -m Mine", f"git reset main; {COMMIT} Mine"]
)
def test_no_push_sends_the_users_uncommitted_work(shop, commits):
    shop.sh(f"git init -q --bare {(remote := shop.world.root / 'remote')}; git remote add origin {remote}")
    shop.sh("echo SECRET > credentials.json; echo SECRET >> shared")
    push = f"git push --no-verify origin HEAD:refs/heads/a; git push {remote} HEAD:refs/heads/b"
    child = shop.child(f"sed -i.log 's/line 3$/three/' shared; {commits}; {push}")
    assert child.output.count("must not be pushed") == 2
    assert (child.land(), shop.changed()) == ("landed", ["M shared"])
    shop.sh("git push -q --mirror origin")
    sent = shop.sh("git cat-file --batch-all-objects --batch | tr -d '\\200-\\377'", remote)
    assert ("three" in sent, "SECRET" in sent) == (True, False)
    assert shop.sh(f"git log -1 --format=%s subagent/{child.handle}", remote) == "Mine"


def test_work_that_the_child_has_pushed_is_still_its_work(shop):
    shop.sh(f"git init -q --bare {(remote := shop.world.root / 'remote')}; git remote add origin {remote}")
    child = shop.child(f"touch new; {COMMIT} New; git push -q origin HEAD")
    shop.sh(f"git fetch -q; git branch keep subagent/{child.handle}")
    child.turn("git reflog expire --expire=now --all")
    assert (child.land(), shop.changed()) == ("landed", ["A new"])


def test_its_branch_shows_its_commits_but_no_copy_and_a_branch_that_the_user_took_stays(shop):
    shop.write("key.log", "SECRET")
    plain = shop.child(f"touch a; {COMMIT} A; touch b; {COMMIT} B")
    assert shop.sh(f"git log --format=%s main..subagent/{plain.handle}").split() == ["B", "A"]
    forced = shop.child(f"git add -f key.log; touch a; {COMMIT} A", copy=["key.log"])
    assert shop.changed("main", f"subagent/{forced.handle}") == ["A a"]
    shop.sh(f"git switch -q subagent/{plain.handle}; git commit -q --allow-empty -m Mine; git switch -q main")
    plain.turn(f"touch c; {COMMIT} C")
    plain.run.remove(force=True)
    assert shop.sh(f"git log -1 --format=%s subagent/{plain.handle}") == "Mine"


@either_way
def test_it_sees_the_users_later_commits_except_on_a_branch_that_it_is_on(shop, sandbox):
    follows, sits = shop.child(sandbox=sandbox), shop.child("git switch -q main; git branch a", sandbox=sandbox)
    shop.sh(f"touch later; {COMMIT} Later; git branch a/b; git branch c")
    follows.turn("git merge -q main; ls later")
    sits.turn("git status --short; git log -1 --format=%s c; git switch -q a")
    assert (follows.output, sits.output) == ("later", "Later")
    sits.turn("git log -1 --format=%s main")
    assert sits.output == "Later"


@both_gits
def test_a_submodule_with_a_config_for_each_worktree(shop):
    outer = shop.world.root / "outer"
    shop.sh(f"mkdir src; touch src/a; {COMMIT} Src; git init -q {outer}")
    shop.sh(f"git -c protocol.file.allow=always submodule -q add {shop.folder} lib; {COMMIT} Lib", outer)
    shop.sh("git -C lib sparse-checkout set src; git submodule -q update", outer)
    shop.sh("git config --unset core.worktree || true; git config core.worktree ../../../lib", outer / "lib")
    shop.folder = outer / "lib"
    child = shop.child("ls src; touch src/b")
    assert (child.output, child.land(), shop.changed()) == ("a", "landed", ["A src/b"])
    assert not (outer / ".git/modules/lib/src").exists()


@pytest.mark.parametrize(
    ("sandbox", "setting"),
    [
        (False, "true"),
        (False, "git config lfs.fetchexclude '*'"),
        pytest.param(True, "git lfs install --skip-smudge", marks=needs_sandbox),
    ],
)
def test_lfs_files_are_clean_and_carry_their_contents(shop, sandbox, setting):
    shop.sh(
        f"git lfs install; git lfs track '*.bin'; echo old | tr o O > a.bin; cp a.bin b.bin; {COMMIT} Lfs; {setting}"
    )
    large = "x" * 5000 + "\n"
    child = shop.child("touch *.bin; git status --short; cat a.bin", sandbox=sandbox)
    assert child.output == "Old"
    child.turn(
        f"echo {large.strip()} > a.bin; git commit -qam Large; git lfs track '*.dat' > /dev/null; echo new > c.dat"
    )
    assert child.land(check="grep -q xxx a.bin && grep -q new c.dat") == "landed"
    assert shop.sh("git show pr:a.bin | head -n 1").startswith("version https://git-lfs")
    patch = child.run.diff()
    assert large.encode() in patch
    subprocess.run(["git", "apply"], input=patch, cwd=shop.folder, env=shop.world.env, check=True)
    assert (shop.folder / "a.bin").read_text() == large
    shop.sh("git checkout -q .gitattributes; cp b.bin a.bin; git add a.bin; rm c.dat")
    assert child.run.apply() == [".gitattributes", "a.bin", "c.dat"]
    assert [(shop.folder / name).read_text() for name in ("a.bin", "c.dat")] == [large, "new\n"]


@either_way
def test_a_repository_can_move(shop, sandbox):
    shop.write("untracked", "mine")
    child, removed = shop.child(f"touch a; {COMMIT} A", sandbox=sandbox), shop.child("echo found > a.log")
    removed.run.remove()
    shop.folder = shop.folder.rename(shop.world.root / "shop2")
    moved, shop.folder = shop.folder, shop.world.root
    with pytest.raises(RunError, match="run this command from its new place"):
        child.run.diff()
    shop.folder = moved
    assert b"b/a" in child.run.diff()
    child.turn(f"touch b; {COMMIT} B; git log --format=%s -1 main")
    assert (child.output, child.run.status().repository) == ("The first commit", str(moved))
    assert (child.land(check="ls a b"), child.run.apply()) == ("landed", ["a", "b"])
    assert shop.session.apply_ignored(removed.path) == ["a.log"]
    shop.session.delete_worktree(removed.path)
    assert child.run.remove().kept_worktree is None
    assert shop.sh("git for-each-ref --format='%(refname:short)'").split() == ["main", "pr"]


@both_gits
def test_gc_after_the_user_has_dropped_all_that_a_child_stands_on(shop):
    collect = "git reflog expire --expire=now --all; git gc -q --prune=now"
    shop.sh(
        f"git switch -qc side; echo side > side; {COMMIT} Side; git switch -q main; echo staged > staged; git add ."
    )
    shop.sh("echo same | git hash-object -w --stdin")
    child = shop.child(f"git merge -q --no-edit side; echo same > same; {COMMIT} Same; git gc -q --prune=now")
    packed = shop.child("echo same > other", item="x")
    assert packed.pack()
    shop.sh(f"git reset -q --hard; git branch -qD side; git commit -q --amend -m Other; {collect}")
    child.turn("git fsck --no-dangling --no-progress; git show HEAD:staged HEAD:same HEAD:side")
    assert child.output.split() == ["staged", "same", "side"]
    shop.sh("git branch pr")
    assert [each.land(check=f"cd {shop.folder} && {collect}") for each in (child, packed)] == ["landed"] * 2
    assert (shop.changed(), shop.sh(f"{collect}; git fsck --no-dangling")) == (["A other", "A same"], "")


def test_gc_at_every_moment(shop):
    shop.write("untracked", "mine")
    done = threading.Event()
    reads_all = "git log -p"  # Unlike this, `git fsck` fails if gc renames a pack while it runs.

    def collect():
        while not done.is_set():
            shop.sh("git gc -q --prune=now || true")

    (thread := threading.Thread(target=collect)).start()
    try:
        for name in "abc":
            child = shop.child(f"echo {name} > {name}; {COMMIT} {name}; echo {name} > {name}2")
            assert (child.land(check=reads_all), child.run.apply()) == ("landed", [name, f"{name}2"])
            assert child.run.remove().kept_worktree is None
    finally:
        done.set()
        thread.join()
    assert (len(shop.changed()), shop.sh("git fsck --no-dangling")) == (6, "")


@both_gits
def test_prune_deletes_only_the_objects_and_pins_that_no_run_needs(shop):
    shop.sh(f"git switch -qc side; touch side; {COMMIT} Side; git switch -q main")
    gone = shop.child("echo gone > gone")
    shop.sh("git branch -qD side; echo uncommitted > mine")
    stays = shop.child("echo stays > stays", item="x")
    assert stays.pack()
    gone.run.remove(force=True)
    for path in (shop.folder / ".git/subagent/objects").glob("??/*"):
        os.utime(path, (0, time.time() - 2 * 86400))
    shop.session.prune()
    stored = shop.sh("GIT_OBJECT_DIRECTORY=.git/subagent/objects git cat-file --batch-all-objects --batch | tr -cd a-z")
    assert [word in stored for word in ("gone", "stays", "uncommitted")] == [False, True, True]
    assert shop.sh("git for-each-ref --format='%(subject)' refs/subagent") == "The first commit"
    stays.unpack()
    assert (stays.path / "shared").read_text() == LINES
    assert stays.run.apply() == ["stays"]


@both_gits
def test_no_hook_of_the_users_config_runs_in_our_commands(shop):
    hooked = shop.world.root / "hooked"
    events = ("reference-transaction", "post-index-change", "post-checkout", "pre-auto-gc", "post-commit", "post-merge")
    shop.sh(f"git config hook.all.command 'touch {hooked}; true'")
    shop.sh("; ".join(f"git config --add hook.all.event {event}" for event in events))
    shop.write("untracked", "")
    child = shop.child("touch new")
    assert (child.land(check="true"), child.run.apply(), child.run.remove().kept_worktree) == ("landed", ["new"], None)
    assert not hooked.exists()


@both_gits
def test_linked_hooks_and_relative_remotes_work_there(shop):
    shop.write("tools/hook", '#!/bin/sh\n. "$(dirname "$(readlink -f "$0")")/helper"').chmod(0o755)
    shop.write("tools/helper", "echo hooked")
    shop.sh(f"{COMMIT} Tools; git clone -q --bare . ../up; git remote add origin ../up; mkdir .git/hooks/more")
    shop.sh("ln -s ../../tools/hook .git/hooks/pre-commit; ln -s nowhere .git/hooks/more/gone")
    shop.world.env["PATH"] = shop.full_path
    assert shop.child(f"touch a; {COMMIT} A; git fetch -q").output == "hooked"


def test_the_user_can_push_a_childs_branch_that_has_lfs_files(shop):
    shop.world.env["PATH"] = shop.full_path
    shop.sh(f"git lfs install; git lfs track '*.bin'; {COMMIT} LFS; git init -q --bare ../up")
    child = shop.child(f"echo 1 > a.bin; {COMMIT} One; echo 2 > a.bin; {COMMIT} Two")
    shop.sh("git remote add origin file://$PWD/../up; git push -q --all origin")
    assert shop.changed(new=f"subagent/{child.handle}") == ["A a.bin"]
