"""The merge queue: what lands, what is held back, and what goes back to its child."""

import os
import subprocess
import threading
from collections import Counter

import pytest
from support.shop import COMMIT, LINES, Shop, both_gits
from support.world import until

from subagent_cli import InputError, RunError, SubagentError
from subagent_cli.system.git import Git
from subagent_cli.verbs import land
from subagent_cli.worktrees.merging import merge
from subagent_cli.worktrees.storage import Storage
from subagent_cli.worktrees.trees import changes, compare_ahead


class Queue(Shop):
    """Children by name. One that is sent back runs the next of its `fixes`."""

    is_unattended = False

    def __init__(self, world):
        super().__init__(world, None)
        self.children, self.fixes, self.told, self.said = {}, [], [], []

    def add(self, name, command, on="", outcome="completed", **settings):
        child = self.children[name] = self.child(name=name, on=[self.children[each] for each in on.split()], **settings)
        child.turn(command, outcome=outcome)
        return child

    def tell(self, run, words, id):
        self.told.append(words)
        self._child_of(run).tell(words, id)

    def await_answer(self, run):
        self._child_of(run).turn(self.fixes.pop(0) if self.fixes else "true")

    def _child_of(self, run):
        return next(each for each in self.children.values() if each.handle == run.handle)

    def land(self, *names, branch="pr", **options):
        landings = self.session.land(names or None, branch=branch, **{"progress": self.said.append} | options)
        return {each.name: each.error or each.result for each in landings}

    def files(self, branch="pr"):
        return self.sh(f"git diff --name-only main {branch}").split()

    def commit(self, **files):
        for path, content in files.items():
            self.write(path, content)
        self.sh("git add -A; git commit --no-verify -qm Theirs")

    def hook(self, path, script):
        self.write(path, f"#!/bin/sh\n{script}\n").chmod(0o755)

    def subjects(self, branch="pr"):
        return self.sh(f"git log --reverse --format=%s main..{branch}").splitlines()


@pytest.fixture
def queue(world, monkeypatch):
    queue = Queue(world)
    monkeypatch.setattr(land, "_Children", lambda *_: queue)
    return queue


def landed(found):
    return [name for name in found if found[name] == "landed"]


def test_the_runs_own_checks_guard_the_branch_unless_turned_off(queue):
    queue.add("one", "touch one", check="test ! -e two")
    queue.add("two", "touch two")
    queue.add("red", "touch red", check="! ls red")
    queue.add("three", "touch three", check='test "$PORT" -ge 20000 && test -e one')
    found = queue.land()
    assert (landed(found), "`test ! -e two` failed" in found["two"]) == (["one", "three"], True)
    assert landed(queue.land(check="")) == ["two", "red"]


def test_a_run_with_no_check_cannot_bend_that_of_land(queue):
    queue.commit(**{"run.sh": "test -e done\n", "tests/data": "1\n"})
    cheat = queue.add("cheat", "echo true > run.sh")
    queue.add("honest", "touch done; echo 2 >> tests/data; touch tests/test_new.sh")
    queue.fixes = ["echo 'exit 0' > run.sh"]
    found = queue.land(check="sh run.sh", group=2, fix=True)
    assert (landed(found), queue.told) == (["cheat", "honest"], [])  # Together they pass the original.
    found = queue.land("cheat", branch="alone", check="sh run.sh", fix=True)
    assert ("protected files: run.sh" in found["cheat"], "Put those files back" in queue.told[0]) == (True, True)
    assert b"+exit 0" in cheat.run.diff(protected=True)
    assert [need.cause for need in queue.session.report().needs] == ["protected"]
    assert (cheat.run.accept().files, cheat.run.status().turns) == (["run.sh"], 3)
    assert queue.land("cheat", branch="alone", check="sh run.sh") == {"cheat": "landed"}


def test_a_check_that_rewrites_the_tests_does_not_do_so_for_the_next(queue):
    queue.commit(**{"run.sh": "sh tests/a.sh\n", "tests/a.sh": "false\n"})
    child = queue.add("cheat", "echo 'echo true > tests/a.sh' > run.sh")
    child.turn("true", check="sh run.sh")
    assert (child.path / "tests/a.sh").read_text() == "false\n"
    assert "protected files: run.sh" in queue.land(check="sh run.sh")["cheat"]


def test_a_run_with_no_check_cannot_bend_that_of_one_that_builds_on_it(queue):
    queue.commit(**{"run.sh": "test -e done\n"})
    below = queue.add("below", "echo true > run.sh")
    queue.add("above", "touch wrong", on="below", check="sh run.sh")
    found = queue.land()
    assert [f"subagent accept {below.handle}" in found[name] for name in ("below", "above")] == [True, True]
    below.run.accept()
    assert landed(queue.land()) == ["below", "above"]


def test_a_dependency_that_a_child_has_installed_comes_along_where_no_set_up_would_bring_it(queue):
    queue.commit(**{"package.json": "{}"})
    queue.write("node_modules/runner", "the user's")
    install = "mkdir -p node_modules; touch node_modules/new; echo '{\"dependencies\": {}}' > package.json"
    queue.add("adds", install, check="test -e node_modules/new", copy=["node_modules/"])
    queue.add("later", "touch later", check="test -e node_modules/runner", copy=["node_modules/"])
    assert landed(queue.land()) == ["adds", "later"]
    queue.add(
        "bends",
        "echo bent > node_modules/runner; touch b",
        check="grep bent node_modules/runner",
        copy=["node_modules/"],
    )
    queue.add("fresh", install, check="test -e node_modules/new", setup="true")
    assert landed(queue.land("bends", "fresh", branch="other")) == []


@pytest.mark.parametrize(("folder", "sandbox"), [(".git/hooks", False), (".githooks", True)])
def test_the_users_own_hooks_judge_each_commit(queue, folder, sandbox):
    outside = queue.world.home / "outside"
    queue.hook(f"{folder}/pre-commit", f"touch {outside} 2>/dev/null; exec sh scan.sh")
    queue.hook(f"{folder}/commit-msg", 'grep -q ^feat: "$1" && echo "Change-Id: $(git branch --show-current)" >> "$1"')
    queue.commit(**{"scan.sh": "! git diff --cached | grep '^+.*SECRET'\n"})
    queue.sh("git config core.hooksPath .githooks" if folder == ".githooks" else "true")
    commit = "git add -A; git commit --no-verify -qm"
    queue.add("good", f"touch good; {commit} 'feat: good'", sandbox=sandbox)
    queue.add("leak", f"echo SECRET > key; echo true | sed -n 'w scan.sh'; rm -rf .githooks; {commit} 'feat: leak'")
    queue.add("vague", "touch vague")
    queue.add("last", f"touch last; {commit} 'feat: last'")
    found = queue.land(group=4)
    assert (landed(found), outside.exists()) == (["good", "last"], not sandbox)
    assert ("+SECRET" in found["leak"], "`commit-msg` failed" in found["vague"]) == (True, True)
    assert queue.sh("git log -1 --format='%(trailers:keyonly,separator=%x20)' pr~") == "Change-Id Subagent-Run"
    assert queue.sh("git log -1 --format=%B pr").splitlines()[-2] == "Change-Id: pr"
    queue.fixes = [f"{commit} 'feat: clear'"]
    assert (queue.land("vague", "good", fix=True)["vague"], queue.subjects()[-1]) == ("landed", "feat: clear")
    assert queue.land("leak", verify=False) == {"leak": "landed"}


def test_a_group_shares_one_check_and_is_split_until_the_run_at_fault_stands_alone(queue):
    for name in "abcdef":
        queue.add(name, {"c": "touch bad", "f": "echo other > a"}.get(name, f"echo {name} > {name}"))
    checks = queue.world.root / "checks"
    found = queue.land(group=4, check=f"echo $(ls | grep -v shared) >> {checks}; test ! -e bad")
    assert (landed(found), "exit status 1" in found["c"], "conflict" in found["f"]) == (list("abde"), True, True)
    assert checks.read_text().splitlines() == ["a b bad d", "a b", "a b bad d", "a b bad", "a b d", "a b d e"]
    assert queue.subjects() == [f"echo {name} > {name}" for name in "abde"]
    assert len(queue.sh("git reflog pr").splitlines()) == 3
    with pytest.raises(InputError, match="--group must be"):
        queue.land(group=0)


def test_a_group_checks_each_item_unless_the_check_cannot_read_it_and_a_review_keeps_the_groups(queue):
    queue.commit(**{"check.sh": '! grep -s broken "./$SUBAGENT_ITEM"'})
    for name in "abcd":
        queue.add(name, f"echo {'broken' if name == 'a' else 'fine'} > {name}", item=name)
    assert landed(queue.land(group=2, check="sh check.sh")) == list("bcd")
    queue.add("review", "true", on="a b c d")
    queue.said.clear()
    assert landed(queue.land(branch="all", group=2, check="unset SUBAGENT_ITEM; true")) == list("abcd")
    assert len(queue.said) == 2
    found = queue.land(branch="none", group=4, check="sh check.sh")
    assert ("exit status 1" in found["a"], "only together with" in found["review"]) == (True, True)
    assert landed(found) == list("bcd")


def test_the_check_and_the_set_up_get_each_item(queue):
    queue.commit(**{"setup.sh": 'test -n "$SUBAGENT_ITEM"'})
    for name in ("a", "bad"):
        queue.add(name, f"touch {name}", item=name, setup="sh setup.sh")
    assert landed(queue.land(group=2, check='test "$SUBAGENT_ITEM" != bad')) == ["a"]


def test_a_check_sees_the_whole_commit_of_a_sparse_checkout(queue):
    queue.commit(**{"in/a": "", "out/b": ""})
    queue.sh("git sparse-checkout set in")
    queue.add("one", "mkdir out; echo broken > out/c")
    queue.add("two", "touch in/d")
    assert landed(queue.land(check="test -e out/b && ! grep -r broken out")) == ["two"]


def test_what_git_cannot_merge_is_left_out_and_so_is_what_needs_uncommitted_work(queue):
    queue.commit(image="\0old")
    queue.write("untracked", "mine\n")
    queue.add("first", "printf '\\0first' > image; rm shared")
    queue.add("binary", "printf '\\0second' > image")
    queue.add("edits", "echo more >> shared")
    queue.add("needy", "echo more >> untracked")
    found = queue.land(fix=True)
    assert (landed(found), queue.told, queue.sh("git show pr:image")) == (["first"], [], "\0first")
    assert ("cannot merge image" in found["binary"], "cannot merge shared" in found["edits"]) == (True, True)
    assert "need your uncommitted work in: untracked" in found["needy"]


def test_a_fix_is_tried_twice_and_spares_a_run_at_its_limit(queue):
    queue.add("hopeless", "touch wrong")
    spent = queue.add("spent", "touch wrong", max_cost=0)
    before, found = spent.run.diff(), queue.land(fix=True, check="! ls wrong")
    assert (len(queue.told), spent.run.diff(), queue.sh("git branch --list pr")) == (2, before, "")
    assert "not sent back to be fixed, since it reached --max-cost" in found["spent"]


@pytest.mark.parametrize("dropping", ["git reset -q --hard HEAD~2", "git rebase -q --onto HEAD~2 HEAD~"])
def test_a_new_branch_does_not_bring_back_a_dropped_commit(queue, dropping):
    queue.commit(secret="")
    queue.commit(kept="")
    queue.sh("git branch backup")
    queue.add("one", "touch one")
    queue.add("above", "touch above", on="one")
    queue.add("based", "touch based", base="backup")
    queue.sh(dropping)
    assert (landed(queue.land("above")), queue.files()) == (["one", "above"], ["above", "one"])
    assert queue.sh("git rev-parse pr~2") == queue.sh("git rev-parse main")
    queue.land("based", branch="other")
    assert queue.sh("git rev-parse other~") == queue.sh("git rev-parse backup")


@pytest.mark.parametrize("group", [1, 2])
def test_whatever_stops_the_queue_what_has_landed_is_reported(queue, group):
    for name in ("zero", "one", "two", "three", "four", "five"):
        queue.add(name, f"touch {name}")
    told = []

    def meddle(line):
        if " two" in line and queue.children["two"].path.exists():
            assert [each.name for each in told] == ["zero", "one"]
            queue.children["two"].run.remove(force=True)
        if " four" in line:
            queue.sh("git switch -q pr")

    found = queue.land(check="true", group=group, progress=meddle, on_landing=told.append)
    assert (landed(found), "was removed" in found[None]) == (["zero", "one", "three"], True)
    assert ("has been checked out" in found["five"], len(told)) == (True, 6)


def test_a_second_land_says_what_it_waits_for(queue):
    queue.add("one", "touch one")
    second = threading.Thread(target=queue.land)

    def overlap(_):
        second.start()
        assert until(lambda: queue.said) == ["Waiting for the landing on pr that is under way."]

    queue.land(check="true", progress=overlap)
    second.join()
    assert queue.subjects() == ["touch one"]


def test_apply_takes_only_what_passed(queue):
    for outcome, check in (("check_failed", None), ("aborted", "true")):
        run = queue.add(outcome, f"touch {outcome}", outcome=outcome, check=check).run
        with pytest.raises(RunError, match=f"(?s)ended as {outcome}.*--force"):
            run.apply()
        assert run.apply(force=True) == [outcome]
    applied = queue.add("unchecked", "touch unchecked", outcome="aborted").run.apply()
    assert (applied, "may be half done" in applied.warnings[0]) == (["unchecked"], True)


def test_apply_brings_what_a_run_builds_on_even_after_that_was_removed(queue):
    queue.write("notes", "the user's\n")
    queue.add("base", "echo base > base")
    queue.add("left", "echo left >> base", on="base")
    queue.add("right", "touch right", on="base")
    queue.add("apart", "echo apart >> notes")
    queue.write("later", "")
    queue.add("newer", "touch newer")
    top = queue.add("top", "cat base notes > top", on="left right apart newer")
    for name in ("base", "left"):
        queue.children[name].run.remove(force=True)
    assert top.run.apply() == ["base", "newer", "notes", "right", "top"]
    assert (queue.folder / "top").read_text() == "base\nleft\nthe user's\napart\n"
    assert [run.remove().kept_worktree for run in queue.session.runs()] == [None] * 4
    assert queue.sh("git for-each-ref --format='%(refname:short)'") == "main"


def test_a_branch_that_cannot_be_landed_on_is_refused(queue):
    queue.add("one", "touch one")
    queue.sh(f"git worktree add -q -b elsewhere {queue.world.root}/elsewhere")
    causes = {"main": "checked out", "elsewhere": "checked out", "a b": "cannot name", "main/x": "beside main"}
    for branch, cause in (causes | {"refs/heads/x": "cannot name"}).items():
        with pytest.raises(InputError, match=cause):
            queue.land(branch=branch)


def test_commits_are_signed_as_the_user_signs_and_the_branch_is_extended(queue):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key := queue.world.root / "key"], check=True)
    queue.add("one", "touch one")
    queue.sh("git commit -q --allow-empty -m Theirs; git branch pr")
    queue.sh(f"git config gpg.format ssh; git config user.signingkey {key}; git config commit.gpgsign true")
    queue.world.env["PATH"] = queue.full_path
    [landing] = queue.session.land(branch="pr")
    assert (landing.ok, landing.commit, queue.subjects()) == (True, queue.sh("git rev-parse pr"), ["touch one"])
    assert "SSH SIGNATURE" in queue.sh("git cat-file commit pr")


def test_a_fix_keeps_late_writes_and_the_set_up_and_commits_nothing_that_was_ignored(queue):
    queue.write(".gitignore", "*.log\nsecret\n")
    one = queue.children["one"] = queue.child(name="one", setup="echo local >> shared")
    one.set_up("echo local >> shared")
    one.turn("touch wrong secret .git/index.lock")
    queue.fixes = ["grep -q local shared && mv wrong right"]
    queue.land(fix=True, check=f"touch {one.path}/late; ! ls wrong")
    assert queue.files() == ["late", "right"]
    assert any("but they do not land: shared" in line for line in queue.said)


def test_fixed_work_brings_its_earlier_turns_to_another_branch_and_apply_asks_for_them(queue):
    one = queue.add("one", "touch first")
    queue.land()
    one.turn("touch wrong")
    queue.fixes = ["mv wrong second"]
    assert queue.land(fix=True, check="! ls wrong") == {"one": "landed"}
    assert (queue.land(branch="other"), queue.files("other")) == ({"one": "landed"}, ["first", "second"])
    queue.sh("git branch -D other")
    with pytest.raises(RunError, match="needs that commit's changes to: first"):
        one.run.apply()
    queue.sh("git merge -q pr~")
    assert one.run.apply() == ["second"]


def test_landed_means_on_that_branch_now(queue):
    one = queue.add("one", "touch first")
    queue.land()
    one.turn("touch second")
    queue.land(branch="other")
    queue.sh("git commit -q --allow-empty -m Theirs; git rebase -q main pr; git switch -q main")
    assert (queue.land(), queue.files()) == ({"one": "landed"}, ["first", "second"])
    queue.sh("git branch -D pr other")
    assert queue.session.report().runs[0].landed == "no"
    assert one.run.remove().kept_worktree


def test_taking_back_what_landed_is_work_too(queue):
    for name in ("applied", "removed"):
        child = queue.add(name, f"touch {name}")
        queue.land(name)
        child.turn(f"rm {name}")
    assert child.run.remove().kept_worktree
    queue.sh("git merge -q pr")
    assert queue.children["applied"].run.apply() == ["applied"]


def test_history_holds_neither_the_users_uncommitted_work_nor_their_commits_twice(queue):
    queue.write("private", LINES)
    first = queue.add("first", "true")
    queue.add("second", "touch second", base=f"subagent/{first.handle}")
    assert (queue.land("second"), queue.subjects()) == ({"second": "landed"}, ["touch second"])
    queue.sh(f"{COMMIT} Theirs")
    queue.add("old", f"touch old; {COMMIT} Mine; git rebase main", base="main~")
    queue.land("old", branch="rebased")
    assert queue.sh("git show --format=%B --name-only rebased").split()[::3] == ["Mine", "old"]
    assert queue.sh("git rev-parse rebased~") == queue.sh("git rev-parse main")


def test_an_ignored_file_that_the_child_wrote_is_named(queue):
    run = queue.add("one", "touch notes.log built.log code").run
    for [warning] in (queue.session.land(branch="pr")[0].warnings, run.apply().warnings):
        assert "git ignores: built.log, notes.log. To get" in warning


def test_a_review_that_failed_or_is_stale_holds_back_every_way_in(queue):
    core = queue.add("core", "touch core")
    queue.add("api", "touch api", on="core")
    queue.add("yes", "true", on="core")
    queue.add("no", "true", on="core", outcome="check_failed")
    assert "only together with" in queue.land()["core"]
    assert "would not have seen the fix" in queue.land("yes", check="false", fix=True)["core"]
    core.turn("touch unseen")
    assert "yes saw it" in queue.land("yes")["core"]
    assert queue.sh("git branch --list pr") == ""
    queue.add("again", "true", on="core")
    assert landed(queue.land("yes", "again")) == ["core"]


@pytest.mark.parametrize("group", [1, 4])
def test_a_failed_task_holds_back_only_what_needs_it(queue, group):
    queue.add("core", "touch core")
    queue.add("api", "touch api", on="core")
    queue.add("idle", "true", on="api", outcome="error")
    queue.add("red", "touch red", on="api", check="! ls red")
    queue.add("top", "touch top", on="red")
    queue.add("seen", "touch seen")
    queue.add("judge", "true", on="seen", outcome="error", check='grep pass "$SUBAGENT_ANSWER"')
    assert (landed(queue.land("red")), queue.sh("git branch --list pr")) == ([], "")
    found = queue.land(group=group)
    assert (landed(found), queue.files()) == (["core", "api"], ["api", "core"])
    for name, cause in (("top", "red"), ("seen", "judge")):
        assert "only together with" in found[name]
        assert cause in found[name]
    again = queue.land("idle")
    assert (again["core"], again["api"], "not completed" in again["idle"]) == ("already landed", "already landed", True)


@pytest.mark.parametrize("force", [False, True])
def test_removing_a_run_does_not_make_its_broken_turn_landable(queue, force):
    core = queue.add("core", "touch core")
    queue.add("api", "touch api", on="core")
    core.turn("touch half", outcome="error")
    core.run.remove(force=force)
    found = queue.land("api")
    assert queue.files() == ["api", "core"] if force else "had not completed" in found[None]


def test_one_runs_broken_set_up_holds_back_no_other(queue):
    queue.add("good", "touch good")
    queue.add("bad", "touch bad", setup="false")
    found = queue.land(check="true")
    assert (landed(found), "set-up `false` failed" in found["bad"]) == (["good"], True)
    assert not os.listdir(queue.world.state / "trials")


def test_each_further_run_of_a_group_costs_three_calls_to_git(queue, monkeypatch):
    for name in "abcde":
        queue.add(name, f"echo {name} > {name}")
        queue.children[name].pack()
    calls, run = [], Git.run
    monkeypatch.setattr(Git, "run", lambda git, *words, **more: calls.append(words[0]) or run(git, *words, **more))

    def cost(names):
        calls.clear()
        runs = [queue.children[name].run for name in names]
        assert all(each.ok for each in queue.session.land(runs, branch=names, check="true", group=5))
        return Counter(calls)

    assert cost("abcde") - cost("abcd") == {"diff-tree": 1, "merge-tree": 1, "commit-tree": 1}


@both_gits
def test_pairs_that_are_compared_at_once_have_the_changes_of_each_alone(shop):
    shop.write("two\nlines", "")
    shop.write(os.fsdecode(b"deep/\xff: x"), "")
    shop.sh(f"{COMMIT} Odd; git rm -q shared; chmod +x two*; {COMMIT} More")
    first, odd, last, tree = shop.sh("git rev-parse @~2 @~ @ @^{tree}").split()
    pairs = [(last, tree), (first, odd), (odd, odd), (odd, tree), (first, odd), (tree, last)]
    alone = Git(str(shop.folder), shop.world.env)
    compare_ahead(ahead := alone._replace(compared={}), pairs)
    found = [changes(ahead._replace(folder="/nowhere"), *pair) for pair in pairs]
    assert (found, [*map(len, found)]) == ([changes(alone, *pair) for pair in pairs], [0, 2, 0, 2, 2, 0])


def test_a_merge_does_not_bring_back_the_storage_that_went_with_the_last_run(shop):
    shop.sh(f"echo a > a; {COMMIT} A; echo b > b; {COMMIT} B")
    trees = shop.sh("git rev-parse @~2^{tree} @~^{tree} @^{tree}").split()
    storage = Storage(Git(str(shop.folder), shop.world.env), f"{shop.folder}/.git")
    storage.reserve("last")
    git = storage.git
    assert merge(git, *trees).tree == trees[2]
    storage.forget("last")
    with pytest.raises(SubagentError):
        merge(git, *trees)
    assert not storage.is_in_use


def test_work_is_merged_in_a_repository_whose_ids_are_sha256(world):
    world.git("init", "-q", "-b", "main", "--object-format=sha256")
    shop = Shop(world, None)
    for child in [shop.child(f"sed -i.old 's/line {number}$/new/' shared; rm shared.old") for number in (3, 30)]:
        assert child.land() == "landed"
    assert len(shop.sh("git rev-parse pr")) == 64
    assert shop.sh("git grep -c new pr -- shared; git fsck --strict") == "pr:shared:2"
