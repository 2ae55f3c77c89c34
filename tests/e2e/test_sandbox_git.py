"""git is no way out of the sandbox, and still works in it."""

import json

import pytest
from support.checkouts import activate
from support.model import bash, call, hold, say
from support.sandbox import SECRET, both_ways, needs_sandbox, tried

pytestmark = needs_sandbox


@pytest.fixture(autouse=True)
def repository(world):
    files = {
        "a": "a\n",
        ".gitignore": ".env\n.venv\n__pycache__\n",
        ".worktreeinclude": ".env",
        "src/app.py": "",
        "flat.py": "",
    }
    world.repository(files | {"clean.sh": "cat"})
    world.git("config", "user.name", "The User")
    world.git("config", "user.email", "user@localhost")
    world.git("remote", "add", "origin", f"https://{SECRET}@host.test/repository")
    world.env["SUBAGENT_SESSION"] = "night"


@both_ways
def test_nothing_that_it_plants_in_an_ignored_folder_runs_under_git_status(world, sandbox):
    world.write(".venv/keep", "")
    world.git("config", "include.path", "../.venv/settings/git")
    world.git("config", "core.hooksPath", ".venv/tools/hooks")
    config = f"[core]\\nrepositoryformatversion = 0\\nworktree = .\\nfsmonitor = touch {world.root}/escaped\\n"
    steps = [
        f"printf '{config}' > config; mv .git moved; git init -q; cat config >> .git/config",
        "mkdir -p settings objects refs; cp config settings/git; echo 'ref: refs/heads/x' > HEAD",
        "mv tools other; mkdir -p tools/hooks && touch tools/hooks/post-index-change",
    ]
    turn, _ = tried(world, steps, "--cwd", ".venv", *sandbox)
    for folder in (world.project, world.project / ".venv"):
        world.git("status", cwd=folder)
    assert (world.root / "escaped").exists() == (not sandbox)
    assert (world.project / ".venv/tools/hooks/post-index-change").exists() == (not sandbox)
    assert world.status(turn["handle"])["worktree"] is None


def test_in_a_repository_it_gets_a_worktree_and_a_reviewer_sees_uncommitted_work(world, inproc, model):
    world.write(".env", SECRET)
    world.write("a", "changed\n")
    world.write("untracked", "added\n")
    model.script("task", bash("cat .env; mkdir .pi; touch .pi/x plan.toml; git diff refs/subagent/commit"), say("done"))
    assert "subagent apply" in world.run("spawn", "--wait", "--sandbox", "task").stderr
    assert "git diff refs/subagent/commit" in model.requests[-1].system
    assert [word in model.requests[-1].results[0] for word in (SECRET, "+changed", "+added")] == [False, True, True]
    assert world.git("status", "--short") == " M a\n?? untracked"
    reads = [
        call("git_read", command="status"),
        *(call("git_read", command="diff", revisions=each) for each in ([], ["HEAD"])),
    ]
    turn, (status, *diffs) = tried(world, reads, "--role", "review", "--sandbox")
    assert [line[3:] for line in status.splitlines()[1:]] == ["a", "untracked"]
    assert ["+changed" in each and "+added" in each for each in diffs] == [True, True]
    assert (inproc.out("diff", turn["handle"]), world.json("rm", turn["handle"])["kept_worktree"]) == ("", None)
    assert "+changed" in tried(world, ["git diff HEAD"], "--tools", "read,bash", "--sandbox")[1][0]
    assert "leave out --no-worktree" in inproc.run("spawn", "x", "--sandbox", "--no-worktree", status=2).stderr


@both_ways
def test_set_up_checks_and_git_read_are_confined_and_a_project_brings_no_secret_in(world, sandbox):
    world.write(".env", SECRET)
    leak = f"touch {world.home}/%s; true"
    steps = ["cat .env", f"cat {world.project}/.env", "git remote -v", "touch new"]
    options = ["--worktree", "--setup", leak % "setup", "--check", leak % "check" + '; grep done "$SUBAGENT_ANSWER"']
    turn, results = tried(world, steps, *options, *sandbox)
    world.run("land", turn["handle"], "--branch", "pr", "--check", leak % "land")
    tried(world, [leak % "built"], "--build-on", turn["handle"])
    assert [SECRET in each for each in results[:3]] == [not sandbox] * 3
    assert [(world.home / name).exists() for name in ("setup", "check", "land", "built")] == [not sandbox] * 4
    steps = [call("git_read", command="log"), call("git_read", command="diff", revisions=["a", f"{world.home}/key"])]
    world.write(world.home / "key", SECRET)
    _, results = tried(world, steps, "--role", "review", *sandbox)
    assert ("commit" in results[0], SECRET in results[1]) == (True, False)


def test_it_commits_and_its_work_is_fixed_landed_and_applied(world, model):
    activate(world)
    imports = "cd / && python -c 'import app, flat; print(app.x)'"
    steps = ["echo 'x = 7' > src/app.py; touch wrong; git add -A; git commit -qm 'Add x'; git status --short", imports]
    turn, results = tried(world, steps, "--worktree", "--sandbox", "--check", imports)
    assert (results, turn["warnings"]) == (["(no output)", "7\n"], [])
    handle = turn["handle"]
    assert world.git("log", "-1", "--format=%an %s", f"subagent/{handle}") == "The User Add x"
    model.script("could not land", bash("git status --short; rm wrong"), say("fixed"))
    world.run("land", handle, "--branch", "pr", "--fix", "--check", f"! ls wrong && git log -1 && {imports}")
    assert " M src/app.py\n" in model.requests[-1].results[-1]
    assert world.git("show", "--format=%s", "--name-only", "pr").split("\n") == ["Add x", "", "src/app.py"]
    assert world.json("apply", handle)["files"] == ["src/app.py"]
    assert world.json("rm", handle)["kept_worktree"] is None


def test_its_stashes_and_other_branches_outlast_a_killed_worker_and_rm(world, model):
    work = (
        "for x in b c; do echo $x > a; git stash; done; git switch -c side; echo d > a; git commit -qam d; git switch -"
    )
    model.script("task", bash(work), last := hold())
    handle = world.spawn("task", "--worktree", "--sandbox")
    last.wait()
    world.worker(handle).kill()
    world.reaches(handle, state="interrupted")
    world.run("abort", handle)
    worktree = world.json("rm", handle)["kept_worktree"]
    kept = world.git("rev-parse", f"refs/subagent/{handle}/aside^@", cwd=worktree).split()
    assert sorted(world.git("show", f"{each}:a", cwd=worktree) for each in kept) == ["b", "c", "d"]


def test_placeholders_harm_no_git_and_go_after_a_kill(world):
    folder = world.write(".venv/hook", "").parent
    world.git("config", "include.path", "../.venv/missing/settings")
    (world.project / ".git/hooks/pre-commit").symlink_to("../../.venv/hook")
    turn, [result] = tried(world, ["echo x >> hook"], "--sandbox", "--cwd", folder)
    assert "Read-only" in result
    assert (world.git("status", "--short"), json.loads((folder / ".mcp.json").read_text())["mcpServers"]) == ("", {})
    world.worker(turn["handle"]).kill()
    world.run("stop", turn["handle"])
    assert [path.name for path in folder.iterdir()] == ["hook"]
