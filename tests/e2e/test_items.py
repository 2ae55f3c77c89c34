"""`for_each`: a run for each item, whose worktree lasts only while it is needed."""

import os
import re

import pytest
from support.checkouts import tree
from support.items import AWKWARD, repository  # noqa: F401
from support.model import bash, call, fail, say
from support.plans import plan
from support.sandbox import needs_sandbox
from support.world import until

pytestmark = pytest.mark.usefixtures("no_python")


def edits(request):
    return say("Done") if request.results else bash('echo new >> "$SUBAGENT_ITEM"')


def packed(world, name):
    status = world.reaches(name, state="idle", asleep=True)
    until(lambda: not os.path.exists(status["worktree"]), f"the worktree of {name} to go")
    return status["handle"]


def added(world, name):
    return [line for line in world.inproc.out("diff", name).splitlines() if line.startswith("+")]


def test_items_stay_literal_a_second_start_adds_the_new_ones_and_after_waits_for_all(world, model):
    model.default = lambda request: say(f"Did {request.prompts[0][:40]}")
    model.script(
        "job src/[id].py.", call("write", path="src/i.py", content=""), call("write", path=AWKWARD[0], content="")
    )
    model.script("job top.py.", call("write", path="src/top.py", content=""))
    path = plan(world, for_each="**/*.py", only_write="{item}", file="{item}", check='test -f "$SUBAGENT_ITEM"')
    path.write_text(path.read_text() + '[[task]]\nname = "sum"\nprompt = "sum {item}"\nafter = "t"\n')
    world.run("batch", path, "--wait")
    assert world.git("status", "--porcelain") == " M src/[id].py"
    for item in AWKWARD:
        assert f'<file name="{world.project / item}">' in model.asked(f"job {item}.")[0].prompts[0]
        assert f"Did job {item}." in model.asked("sum {item}")[0].prompts[0]
    before = len(model.requests)
    world.write("added.py", "new")
    world.run("batch", path, "--wait")
    assert [request.prompts[0][:13] for request in model.requests[before:]] == ["job added.py."]


def test_worktrees_come_from_one_snapshot_and_last_only_while_they_are_needed(world, inproc, model):
    model.default = edits
    held = [model.hold(f"job {item}.") for item in AWKWARD[:2]]
    world.write("top.py", "dirty\n")
    check = 'test -f "$SUBAGENT_ITEM"'
    world.run("batch", plan(world, for_each="**/*.py", worktree=True, only_write="{item}", check=check))
    for reply in held:
        reply.wait()
    assert len(os.listdir(world.state / "worktrees")) == 2
    assert "no worktree yet" in inproc.run("diff", "t:top.py", status=1).stderr
    world.write("top.py", "later\n")
    world.git("gc", "-q", "--prune=now")
    for reply in held:
        reply.release()
    for item in AWKWARD:
        packed(world, f"t:{item}")
    assert len(world.git("worktree", "list").splitlines()) == 1
    assert " dirty\n+new" in inproc.out("diff", "t:top.py")
    assert [(row["files_changed"], row["landed"]) for row in inproc.json("report")["runs"]][1:3] == [
        (0, None),
        (1, "no"),
    ]
    world.write("top.py", "dirty\n")
    world.run("apply", "t:top.py")
    assert (world.project / "top.py").read_text() == "dirty\nnew\n"
    before = tree(world.project)
    world.run("land", f"t:{AWKWARD[2]}", "--branch", "pr")
    assert (world.git("show", f"pr:{AWKWARD[2]}"), tree(world.project)) == ("old\nnew", before)
    assert [row["landed"] for row in inproc.json("report")["runs"]] == [None, None, "landed", "applied"]
    assert world.run("rm", "--all").stderr == ""
    assert world.git("for-each-ref", "--format=%(refname:short)").split() == ["main", "pr"]


@pytest.mark.parametrize("sandbox", [False, pytest.param(True, marks=needs_sandbox)])
def test_a_later_message_finds_the_work_and_a_set_up_that_runs_again_undoes_none_of_it(world, inproc, model, sandbox):
    work = "echo one > one; git add one; git commit -qm One; echo two > two; echo mine > lock"
    work += "; touch own.log; git add -f own.log"
    model.script("job a.", bash(work), say("Done"))
    setup = 'echo 2 > lock; echo "$SUBAGENT_ITEM" > set.log; touch generated'
    world.run("batch", plan(world, for_each=["a"], worktree=True, setup=setup, sandbox=sandbox), "--wait")
    handle = packed(world, "t:a")
    until(lambda: not (world.folder(handle) / "cache").exists(), "its cache to go")
    look = "cat one two lock set.log; git log -1 --format=%s; echo three > three; git add three; git commit -qm Three"
    model.script("more", bash(look), say("More"))
    world.run("send", "t:a", "--wait", "more")
    assert model.requests[-1].results[-1].split() == ["one", "two", "mine", "a", "One"]
    packed(world, "t:a")
    assert re.findall(r"(\S+) +\|", inproc.out("diff", "t:a", "--stat")) == ["lock", "one", "own.log", "three", "two"]
    world.run("land", "t:a", "--branch", "pr")
    assert world.git("log", "-1", "--format=%B", "pr").split()[:2] == ["One", "Three"]


def test_a_set_up_that_fails_the_second_time_loses_nothing_and_the_child_is_told(world, model):
    model.default = edits
    setup = "! grep -q new top.py || { rm top.py; echo cannot parse; false; }"
    world.run("batch", plan(world, for_each="top.py", worktree=True, setup=setup), "--wait")
    handle = packed(world, "t:top.py")
    until(lambda: not world.git("branch", "--list", f"subagent/{handle}"), "its branch to go")
    assert "cannot parse" in world.json("send", "t:top.py", "--wait", "more")["warnings"][0]
    assert "cannot parse" in model.requests[-1].system
    assert added(world, "t:top.py") == ["+++ b/top.py", "+new"]


def test_the_childs_ignored_files_outlast_the_worktree_unless_they_are_caches(world, model):
    work = "head -c 2000000 /dev/zero > big.log; echo 1 > build/stamp; echo mine > a.log"
    work += "; mkdir -p src/build/__pycache__; touch src/build/__pycache__/c; echo deep > src/build/b"
    model.script("job a.", bash(work), say("Done"))
    setup = "mkdir build; echo theirs | tee a.log > set.log"
    world.run("batch", plan(world, for_each=["a"], worktree=True, setup=setup), "--wait")
    kept, made = world.folder(packed(world, "t:a")) / "ignored", ["a.log", "big.log", "build/stamp", "src/build/b"]
    assert sorted(str(path.relative_to(kept)) for path in kept.rglob("*") if path.is_file()) == made
    model.script("more", bash("cat a.log src/build/b; wc -c < big.log; rm a.log"), say("More"))
    world.run("send", "t:a", "--wait", "more")
    assert model.requests[-1].results[-1].split() == ["mine", "deep", "2000000"]
    packed(world, "t:a")
    assert world.status("t:a")["ignored_files"] == world.json("apply", "--ignored", "t:a")["files"] == made[1:]


def test_edits_in_a_worktree_whose_making_was_killed_are_kept_on_a_branch(world, model):
    model.default = edits
    gate = world.root / "gate"
    setup = f"if test -e {gate}; then rm {gate}; sleep 600; fi"
    world.run("batch", plan(world, for_each="top.py", worktree=True, setup=setup), "--wait")
    handle = packed(world, "t:top.py")

    def edit_after_a_kill(text):
        gate.touch()
        world.run("send", handle, "more")
        until(lambda: not gate.exists(), "the set-up to begin")
        world.worker(handle).kill()
        world.write(f"{world.reaches(handle, state='interrupted')['worktree']}/top.py", text)

    def found():
        names = world.git("branch", "--list", "--format=%(refname:short)", "*-found-*").split()
        return {world.git("show", f"{name}:top.py"): name for name in names}

    edit_after_a_kill("by hand")
    world.run("resume", handle)
    assert [each.split()[-1] for each in world.json("wait", handle)["warnings"]] == [found()["by hand"]]
    assert added(world, "t:top.py") == ["+++ b/top.py", "+new"]
    packed(world, "t:top.py")
    edit_after_a_kill("again")
    world.run("abort", handle)
    world.run("rm", handle)
    assert set(found()) == {"by hand", "again"}


def test_an_item_whose_run_has_moved_its_file_is_still_part_of_the_plan(world, model):
    model.script("job top.py.", bash("mv top.py top.ts"), fail())
    path = plan(world, for_each="*.py")
    world.run("batch", path, "--wait", status=1)
    assert "Resumed: t:top.py" in world.run("batch", path, "--wait").stderr


def test_what_a_commit_cannot_hold_keeps_its_worktree_and_rm_keeps_unlanded_work(world, model):
    model.script("job stash.", bash("echo more >> lock; git stash"), say("Done"))
    model.script("job plain.", bash("echo work > work"), say("Done"))
    model.script("job filter.", bash("echo OUT >> a.nb"), say("Done"))
    world.write(".gitattributes", "*.nb filter=x\n")
    world.write("a.nb", "a\n")
    world.git("config", "filter.x.clean", "grep -v OUT")
    world.run("batch", plan(world, for_each=["stash", "filter", "plain"], worktree=True), "--wait")
    handle = packed(world, "t:plain")
    for name in ("t:stash", "t:filter"):
        status = world.reaches(name, asleep=True)
        until(lambda: world.worker(status["handle"]).name() == "sh", "its worker to leave")  # noqa: B023
        assert os.path.isdir(status["worktree"])
    removal = world.json("rm", handle)
    assert (removal["kept_worktree"], removal["kept_branch"]) == (None, f"subagent/{handle}")
    assert world.git("show", f"subagent/{handle}:work") == "work"


def test_land_sends_a_packed_run_back_and_others_build_on_all_items(world, model):
    for item in "ab":
        model.script(f"job {item}.", bash(f"echo {item} > lock"), say("Done"))
    model.script("could not land", bash("grep -c '<<<' lock; echo ab > lock"), say("Fixed"))
    world.run("batch", plan(world, for_each=["a", "b"], worktree=True), "--wait")
    for item in "ab":
        packed(world, f"t:{item}")
    world.run("land", "--all", "--branch", "pr", "--fix", "--group", "2")
    assert (model.requests[-1].results[-1].strip(), world.git("show", "pr:lock")) == ("1", "ab")

    model.default = edits
    model.script("job sum", bash("cat x y"), say("Done"))
    path = plan(world, name="u", for_each=["x", "y"], worktree=True)
    path.write_text(path.read_text() + '[[task]]\nname = "sum"\nprompt = "job sum"\nbuild_on = "u"\n')
    world.run("batch", path, "--wait")
    assert model.requests[-1].results[-1].split() == ["new", "new"]


def test_a_terminal_shows_one_bar(world, model):
    held = [model.hold(f"job {item}.") for item in "bc"]
    screen = world.terminal(world.command, "batch", plan(world, for_each=list("abcd")), "--wait", width=80)
    assert re.search(
        r"━.* 1/4 · 2 working · 1 queued · \$0\.01 · about \S+ left", screen.shows("2 working · 1 queued · $0.01")
    )
    for reply in held:
        reply.release()
    assert "━" not in screen.shows("[exit 0]")
