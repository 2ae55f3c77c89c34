"""Only the child's work lands, and all of it. No work is deleted unasked."""

import os
from unittest import mock

import pytest
from support.sandbox import either_way
from support.shop import COMMIT, GITS, LINES, both_gits

from subagent_cli import RunError
from subagent_cli.landing import fix
from subagent_cli.worktrees.ignored_files import named
from subagent_cli.worktrees.supplies import outputs_of

EDIT = "sed 's/^line 3$/child/' shared > s && mv s shared"
MOVES = {
    "checkout": "git checkout -q main",
    "detach": "git checkout -q --detach main~",
    "hard reset": "git reset -q --hard main",
    "soft reset": "git reset -q --soft main",
    "mixed reset": "git reset -q main~",
    "merge": "git merge -q --no-edit main",
    "merge of nothing": "git merge -q --no-edit -s ours main",
    "rebase": "git rebase -q main",
    "rebase that drops": "git rebase -q --onto main feature",
    "amend": "git reset -q --hard feature; git commit -q --amend -m Again",
    "stash along": "git reset -q feature; git stash -qu; git checkout -q main; git stash pop -q",
    "clean": "git reset -q feature; git clean -qfd",
    "orphan": "git checkout -q --orphan new",
    "no reflog": "git reset -q --soft main; git reflog expire --expire=now --all",
    "new repository": "git merge -q --abort; rm -rf .git; git init -q",
}


def diverge(shop):
    """The user is on `feature`, with uncommitted work, and `main` has gone on."""
    shop.sh(f"git switch -qc feature; echo feature > feature; sed -i.log 's/line 20/twenty/' shared; {COMMIT} Feature")
    shop.sh(f"git switch -q main; echo main > main; sed -i.log 's/line 10/ten/' shared; {COMMIT} Main; rm *.log")
    shop.sh("git switch -q feature; echo SECRET > credentials.json; echo uncommitted >> shared")


@pytest.mark.parametrize("move", MOVES)
def test_moving_about_in_history_is_no_work(shop, move):
    diverge(shop)
    mine = (shop.folder / "shared").read_text()
    child = shop.child(f"{MOVES[move]}; {EDIT}; touch new; {COMMIT} Mine")
    assert (child.land(), shop.changed()) == ("landed", ["A new", "M shared"])
    assert shop.sh("git show pr:shared") + "\n" == LINES.replace("line 20", "twenty").replace("line 3\n", "child\n")
    assert shop.sh("git log -1 --format=%s pr") in ("Mine", "Again")
    assert child.run.apply() == ["new", "shared"]
    assert (shop.folder / "shared").read_text() == mine.replace("line 3\n", "child\n")


@either_way
def test_what_it_merged_does_not_come_back_once_the_user_has_reverted_it(shop, sandbox):
    child = shop.child(f"touch mine; {COMMIT} Mine", sandbox=sandbox)
    shop.sh(f"touch bad; {COMMIT} Bad; touch good doomed; {COMMIT} Good")
    child.turn("git merge -q --no-edit main; rm doomed")
    shop.sh("git revert --no-edit HEAD~; git branch pr")
    assert (child.land(), shop.changed()) == ("landed", ["D doomed", "A mine"])
    assert child.run.apply() == ["doomed", "mine"]


@both_gits
def test_what_it_fetches_itself_is_not_its_work(shop):
    upstream = shop.world.root / "upstream"
    shop.sh(
        f"git clone -q . {upstream}; git remote add origin {upstream}; cd {upstream}; touch theirs; {COMMIT} Theirs"
    )
    for pull in ("git pull -q --rebase origin main", f"git pull -q --no-rebase --no-edit {upstream}"):
        child = shop.child(f"touch mine; {COMMIT} Mine; {pull}; ls theirs")
        assert (child.output, child.run.diff(stat=True).count(b"|")) == ("theirs", 1)
    shop.sh(f"git -C {upstream} update-ref refs/pull/7/head main; git -C {upstream} reset -q --hard main~")
    in_one = shop.child("git fetch -q origin pull/7/head:pr7; git switch -q pr7; git fetch -q origin; touch mine")
    in_two = shop.child("git fetch -q origin pull/7/head; git merge -q FETCH_HEAD; touch mine")
    in_two.turn("git fetch -q origin")
    assert [each.run.diff(stat=True).count(b"|") for each in (in_one, in_two)] == [1, 1]


def test_another_projects_history_that_it_brings_in_is_its_work(shop):
    shop.write("credentials.json", "SECRET")
    for number in range(4):  # Which of two commits sorts first is chance.
        shop.sh(f"git init -q ../t{number}; cd ../t{number}; echo {number} > template; {COMMIT} Template")
        child = shop.child(f"git pull -q --no-rebase --no-edit --allow-unrelated-histories {shop.world.root}/t{number}")
        assert (child.land(f"pr{number}"), shop.changed(new=f"pr{number}")) == ("landed", ["A template"])


@both_gits
@pytest.mark.parametrize("fetch", ["--depth 1 origin side; git checkout -q", "--unshallow origin side; git merge -q"])
def test_a_shallow_fetch_harms_neither_the_run_nor_the_users_repository(shop, fetch):
    shop.sh(f"git switch -qc side; touch a; {COMMIT} A; touch b; {COMMIT} B; git switch -q main; touch c; {COMMIT} C")
    shop.sh("cd ..; mv project up; git clone -q --depth 1 file://$PWD/up project")
    child = shop.child(f"git fetch -q {fetch} FETCH_HEAD; ls b; touch mine; {COMMIT} Mine")
    if "merge" in fetch:
        assert "cannot be told from yours in: a, b" in child.land()
    else:
        assert (child.output, child.land(), shop.changed()) == ("b", "landed", ["A mine"])
    shop.sh("git fsck; git log --all")


@pytest.mark.parametrize("aside", ["git branch backup; git commit -q --amend -m Again", "echo x >> a; git stash -q"])
def test_what_it_takes_back_lands_whatever_else_it_has_put_aside(shop, aside):
    child = shop.child(f"echo 1 > a; echo 1 > b; {COMMIT} Both; {aside}")
    child.land()
    child.turn(f"git rm -q b; {COMMIT} Less")
    assert (child.land(), shop.changed()) == ("landed", ["A a"])
    child.turn("echo more >> shared")
    child.land()
    child.turn("git stash -q")
    assert child.land() == "already landed"


def test_a_commit_on_a_detached_head_is_kept_and_a_siblings_branch_is_not_its_work(shop):
    shop.write("untracked", "")
    first = shop.child(f"git checkout -q --detach; touch a; {COMMIT} A; git checkout -q -; touch b; {COMMIT} B")
    second = shop.child("touch c")
    assert ("left in: the commit" in first.warnings[0], first.land(), second.land()) == (True, "landed", "landed")
    first.turn(f"touch d; {COMMIT} D")
    first.land()
    assert [bool(each.run.remove().kept_worktree) for each in (first, second)] == [True, False]


def sent_back(shop, command):
    """A child that has had to resolve a conflict with this command, and what became of its landing."""
    shop.write("credentials.json", "SECRET\n")
    child = shop.child(f"git switch -qc own; {EDIT}; touch new; {COMMIT} Mine")
    shop.sh("git switch -qc pr; sed -i.log 's/^line 3$/user/' shared; git commit -qam Theirs; git switch -q main")
    deliver = fix.deliver
    with mock.patch.object(fix, "deliver", lambda _, *rest: (deliver(mock.Mock(), *rest), child.turn(command))):
        return child, child.land(fix=True)


def test_a_branch_from_before_a_fix_brings_none_of_the_users_files_along(shop):
    _, result = sent_back(shop, "git checkout -qf own; git merge -q --no-edit -X ours pr")
    assert (result, "SECRET" in shop.sh("git log --branches -p")) == ("landed", False)
    assert shop.changed() == ["A new", "M shared"]


def test_files_from_before_a_fix_bring_none_of_the_users_along(shop):
    _, result = sent_back(shop, f"git checkout -q own -- .; {COMMIT} Again")
    assert (
        "cannot be told from yours in: credentials.json" in result,
        "SECRET" in shop.sh("git log --branches -p"),
    ) == (True, False)


def test_a_fix_that_drops_the_work_is_no_success_and_can_be_undone(shop):
    child, result = sent_back(shop, "git reset -q --hard")
    assert "nothing is left" in result
    assert not child.pack()
    child.turn("git checkout -q refs/subagent/sent-back -- .; sed -i.log '/^[<=>]/d' shared; rm *.log")
    assert (child.land(), shop.changed()) == ("landed", ["A new", "M shared"])


def test_where_its_changes_cannot_be_told_from_the_users_nothing_is_guessed(shop):
    child = shop.child()
    shop.sh(f"echo a > a; echo b > b; echo c > c; {COMMIT} Three")
    child.turn("git reset -q main; git checkout -q a b; touch new")
    assert "cannot be told from yours in: c" in child.land()
    assert child.run.apply(exclude="c") == ["new"]


def test_later_work_follows_what_was_taken_wherever_the_child_goes(shop):
    child = shop.child(f"{EDIT}; touch first; {COMMIT} First")
    child.run.apply()
    shop.sh(f"git branch start; echo later > later; {COMMIT} Theirs")
    child.turn("git merge -q --no-edit main; touch second")
    assert child.run.apply() == ["second"]
    child.turn(f"{COMMIT} Second; git switch -q start; sed 's/line 30/thirty/' shared > s; mv s shared")
    assert child.run.apply() == ["shared"]
    assert (shop.folder / "shared").read_text() == LINES.replace("line 3\n", "child\n").replace("line 30", "thirty")
    assert f"subagent/{child.handle}" in child.warnings[0]
    assert child.run.remove().kept_worktree


CONFLICT = f"git switch -qc side; echo a > shared; {COMMIT} A; git switch -q -; echo b > shared; touch own; {COMMIT} B"
UNFINISHED = [
    ("git rebase side", "an unfinished rebase", "git rebase --abort"),
    ("git merge side", "an unfinished merge", f"echo b > shared; {COMMIT} Both"),
    ("git cherry-pick side", "an unfinished cherry-pick", "git cherry-pick --abort"),
    ("git bisect start HEAD main", "an unfinished bisection", "git bisect reset"),
]


@pytest.mark.parametrize(
    ("git", "command", "cause", "mend"),
    [
        *((git, *case) for git in GITS.values() for case in UNFINISHED),
        (None, f"git merge --squash side; {COMMIT} Port", "conflict markers in: shared", "echo b > shared"),
        (None, "git merge --squash side", "unresolved conflicts in: shared", "git reset --hard"),
        (None, f"git merge side; {COMMIT} Merged", "conflict markers in: shared", "echo b > shared"),
    ],
)
def test_half_done_git_work_never_lands(shop, command, cause, mend):
    child = shop.child()
    assert cause in child.turn(f"{CONFLICT}; {command}")
    assert cause in child.land()
    with pytest.raises(RunError, match=cause):
        child.run.apply()
    assert (child.turn(mend), child.land(), shop.changed()) == (None, "landed", ["A own", "M shared"])


def test_a_file_about_conflict_markers_is_work(shop):
    assert shop.child(f"echo '<<<<<<< HEAD' > manual; {COMMIT} Manual").land() == "landed"


@either_way
def test_what_a_check_makes_is_not_work(shop, sandbox):
    check = (
        "mkdir -p __pycache__; touch __pycache__/m.pyc; KEY=1 env > check.txt; echo checked >> shared; echo x > out.log"
    )
    check += "; git init -q scratch; touch outside"
    child = shop.child(sandbox=sandbox, only_write=["m.py", "shared", ".gitignore"])
    child.turn("echo 1 > m.py; env > check.txt", check=check)
    assert (child.land(), shop.changed(), child.run.status().ignored_files) == ("landed", ["A m.py"], [])
    child.turn(
        "git rm -q .gitignore; git add -A . ':!scratch'; git commit -qm All; echo again > check.txt", check=check
    )
    assert (child.land(), shop.changed()) == ("landed", ["D .gitignore", "A m.py"])
    assert shop.changed("main", f"subagent/{child.handle}") == ["D .gitignore", "A m.py"]
    assert ("check.txt" in str(child.warnings), bool(child.run.remove().kept_worktree)) == (True, True)


def test_a_file_that_a_check_leaves_as_the_child_made_it_is_the_childs(shop):
    child = shop.child()
    child.turn("echo schema > made; echo '<h1>' > page", check=r"echo schema > made; grep -q \<h1\> page")
    assert (child.land(), shop.changed(), child.warnings) == ("landed", ["A made", "A page"], ())
    child.turn("true", check="env > out")
    assert child.run.remove().kept_worktree is None


def test_a_set_ups_change_never_takes_the_users_later_commit_back(shop):
    child = shop.child()
    child.set_up("echo local > shared")
    shop.sh(f"echo later > shared; {COMMIT} Later")
    child.turn("git checkout shared; git merge -q main; echo local > shared; touch mine")
    assert (child.land(), shop.changed()) == ("landed", ["A mine"])


def test_a_check_takes_nothing_of_the_childs_away(shop):
    child = shop.child()
    child.turn("echo mine > a; echo mine > b; echo 7 > scores.log", check="echo x >> a; rm b; echo 8 >> scores.log")
    assert "will not land: a, b" in child.warnings[0]
    assert (child.land(), shop.sh("git show pr:a pr:b").split()) == ("landed", ["mine", "mine"])
    assert child.run.status().ignored_files == ["scores.log"]
    child.turn("echo x >> a", check="true")
    assert (child.land(), shop.sh("git show pr:a").split()) == ("landed", ["mine", "x"])


def test_what_a_set_up_makes_is_not_work_unless_the_child_changes_it(shop):
    child = shop.child()
    child.set_up("mkdir node_modules reports; touch node_modules/x reports/x a.log generated edited; echo x >> shared")
    child.turn("rm .gitignore; echo mine > edited; touch node_modules/y")
    assert (child.land(), shop.changed()) == ("landed", ["D .gitignore", "A edited"])


def test_a_checks_files_in_a_submodule_block_nothing_and_the_childs_do(shop):
    shop.sh(f"git clone -q . {(lib := shop.world.root / 'lib')}; git config --global protocol.file.allow always")
    shop.sh(f"git submodule -q add {lib} lib; {COMMIT} Lib")
    child = shop.child()
    child.turn("git submodule -q update --init; touch new", check="touch lib/built")
    assert child.land() == "landed"
    shop.sh(f"cd {lib}; touch next; {COMMIT} Next; cd {shop.folder}/lib; git pull -q; cd ..; {COMMIT} Bump")
    child.turn("git merge -q main; touch newer")
    assert child.run.apply() == ["new", "newer"]
    child.turn("echo more >> lib/shared")
    assert "lib/shared" in child.land()
    assert child.run.remove().kept_worktree


def test_a_link_into_the_checkout_or_the_state_folder_is_not_work(shop):
    shop.sh(f"mkdir src node_modules; touch src/a; {COMMIT} Src")
    child = shop.child()
    relative = os.path.relpath(shop.folder, child.path)
    child.turn(
        f"ln -s {shop.folder}/node_modules; ln -s {relative}/shared up; ln -s $PWD/shared own; "
        f"ln -s {shop.folder} a.log; "
        f"rm -r src; ln -s {shop.folder}/src; ln -s shared inner; ln -s /usr/bin system; {COMMIT} Links"
    )
    assert (child.land(), shop.changed()) == ("landed", ["A inner", "A system"])
    assert child.run.remove().kept_worktree is None


@both_gits
def test_a_sparse_checkout_deletes_nothing(shop):
    shop.sh(f"mkdir in out; touch in/a out/a; {COMMIT} Two")
    assert shop.child("git sparse-checkout set in; touch in/b").run.apply() == ["in/b"]
    shop.sh("git sparse-checkout set in")
    child = shop.child("mkdir out; echo mine > out/a", item="x")
    assert child.pack()
    child.unpack()
    assert (child.run.diff(stat=True).count(b"|"), (child.path / "out/a").read_text()) == (1, "mine\n")


def test_ignored_files_are_kept_named_and_fetched(shop):
    shop.sh("echo old > changed.log; echo old > same.log")
    work = "mkdir reports node_modules; echo found > reports/audit.md; touch node_modules/x; echo new >> changed.log"
    child = shop.child(f"{work}; echo scratch >> .git/info/exclude; touch scratch", copy=["*.log"])
    made = ["changed.log", "reports/audit.md", "scratch"]
    assert (child.run.status().ignored_files, child.land()) == (made, "no changes")
    [need] = shop.session.report().needs
    assert (need.message, need.command) == (", ".join(made), f"subagent apply --ignored {child.handle}")
    shop.write("reports/audit.md", "mine")
    with pytest.raises(RunError, match=r"in the place of: reports/audit\.md"):
        child.run.apply(ignored=True)
    assert child.run.apply(ignored=True, exclude="reports/") == ["changed.log", "scratch"]
    assert child.run.status().ignored_files == ["reports/audit.md"]
    assert f"apply --ignored {child.handle}" in child.run.remove().kept_because
    shop.sh("rm -r reports")
    assert shop.session.apply_ignored(child.path) == ["reports/audit.md"]
    assert shop.sh("cat changed.log reports/audit.md").split() == ["old", "new", "found"]


def test_fetched_files_let_the_worktree_go_and_no_link_of_the_users_is_followed(shop):
    child = shop.child("mkdir reports; echo found > reports/a")
    (shop.folder / "reports").symlink_to(shop.world.home)
    with pytest.raises(RunError, match="reports/a"):
        child.run.apply(ignored=True)
    shop.sh("rm reports")
    child.run.apply(ignored=True)
    shop.sh("rm -r reports")
    assert (shop.session.report().needs, child.run.remove().kept_worktree) == ([], None)


def test_packing_keeps_ignored_files_of_any_size_and_so_does_rm(shop):
    child = shop.child("head -c 2000000 /dev/zero > scores.log; touch work", item="x")
    assert (child.pack(), child.path.exists(), shop.session.report().runs[0].ignored_files) == (
        True,
        False,
        ["scores.log"],
    )
    child.unpack()
    child.turn("echo more >> scores.log")
    assert child.pack()
    removal = child.run.remove()
    assert (os.listdir(removal.kept_worktree), shop.changed("main", removal.kept_branch)) == (
        ["scores.log"],
        ["A work"],
    )
    shop.session.prune()
    assert shop.session.apply_ignored(child.path) == ["scores.log"]
    assert (shop.folder / "scores.log").stat().st_size == 2000005


def test_packed_work_that_needs_the_users_uncommitted_files_is_kept_off_any_branch(shop):
    shop.write("private", "SECRET\n")
    child = shop.child("echo more >> private", item="x")
    assert child.pack()
    assert child.run.remove().kept_worktree == str(child.path)
    recipe = f"git add -A; git diff --cached refs/subagent/{child.handle}/applied"
    assert shop.sh(recipe, child.path).endswith(" SECRET\n+more")
    assert "SECRET" not in shop.sh("git log --all -p")


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["a", "b/c"], ["a", "b/c"]),
        (["a", "b/c", *(f"dist/js/{n}" for n in range(30))], ["a", "b/c", "dist/js/"]),
        ([f"dist/{n}/x" for n in range(30)], ["dist/"]),
    ],
)
def test_many_files_are_named_by_their_folders(paths, names):
    assert named(paths) == names


def test_the_outputs_of_a_command():
    command = "a > one 2>&1; b >'t wo' | tee ../three; f >> more | tee -a more; c > /dev/null; d > \"$OUT\"; e < in"
    assert outputs_of(command, "/w/sub", "/w") == ["sub/one", "sub/t wo", "three"]
