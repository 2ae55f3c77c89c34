"""A worktree can run the project, and what runs there is the worktree's code."""

import os
import sys
import zipfile
from pathlib import Path

import pytest
from support.checkouts import activate, edited, edited_through_pi
from support.model import bash, call, say
from support.sandbox import needs_sandbox
from support.world import until


def test_a_check_tests_the_worktrees_code_through_an_editable_install(world, model):
    world.repository({"src/app.py": "", "src/other.py": "", "flat.py": "", ".gitignore": ".venv\n__pycache__\n"})
    activate(world)
    check = "cd / && PYTHONPATH=tests python -c 'import app, flat; users_own' 2>/dev/null"
    model.script("task", bash(f"{check} && echo passes"), bash("echo 'raise SystemExit(7)' > src/app.py"), say("done"))
    result = world.run("spawn", "--wait", "--worktree", "--check", check, "--max-fixes", "0", "task", status=1)
    assert model.requests[1].results == ["passes\n"]
    assert "check_failed" in result.stderr
    assert "leads to" not in result.stderr


def test_a_copied_virtual_environment_is_the_worktrees_own(world, inproc, model):
    world.repository({".gitignore": ".venv\n", "src/app.py": ""})
    activate(world)
    world.write(".venv/bin/pip", f"#!{world.project}/.venv/bin/python\nimport sys; print(sys.prefix)").chmod(0o755)
    model.script("task", bash("pip"))
    result = world.run("spawn", "--worktree", "--copy", ".venv", "--copy", "typo", "--wait", "task")
    assert model.requests[1].results == [f"{inproc.json('list')[0]['worktree']}/.venv\n"]
    assert ("--copy typo matches no" in result.stderr, "--copy .venv" in result.stderr) == (True, False)


def with_pip(world):
    """An active environment that has pip, a state folder with a space, and a wheel to install."""
    world.repository({".gitignore": ".venv\n__pycache__\n", "src/app.py": "", "flat.py": "", "include/a.h": "old"})
    activate(world, with_pip=True)
    world.state = world.root / "Application Support"
    world.env |= {"SUBAGENT_HOME": str(world.state), "CFLAGS": f"-O2 -I{world.project}/include"}
    about = {
        "METADATA": "Metadata-Version: 2.1\nName: extra\nVersion: 1\n",
        "WHEEL": "Wheel-Version: 1.0\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(wheel := world.root / "extra-1-py3-none-any.whl", "w") as file:
        file.writestr("extra.py", "")
        for name, text in about.items():
            file.writestr(f"extra-1.dist-info/{name}", text)
    return wheel


@pytest.mark.parametrize("options", [[], ["--copy", ".venv"], pytest.param(["--sandbox"], marks=needs_sandbox)])
def test_the_worktrees_python_is_its_own_even_where_its_path_has_a_space(world, model, options):
    wheel = with_pip(world)
    options = [*options, "--allow-read", wheel] if "--sandbox" in options else options
    before = set((world.project / ".venv").rglob("*.py"))
    install = f"pip install -q --no-index --disable-pip-version-check {wheel} && python -I -c 'import extra, app, flat'"
    header = "echo new > include/a.h; for word in $CFLAGS; do last=$word; done; cat ${last#-I}/a.h"
    model.script(
        "task",
        bash(f"{install} && echo installed"),
        bash(header),
        bash("echo 'raise SystemExit(7)' > src/app.py"),
        say("done"),
    )
    check = ". \"$VIRTUAL_ENV/bin/activate\"; pip show -q extra && cd / && python -I -c 'import app'"
    result = world.run(
        "spawn", "--wait", "--worktree", *options, "--check", check, "--max-fixes", "0", "task", status=1
    )
    assert model.requests[2].results == ["installed\n", "new\n"]
    assert "exit status 7" in result.stderr
    assert set((world.project / ".venv").rglob("*.py")) == before
    [alias] = [path.read_text() for path in world.state.glob("support/*/alias")]
    world.run("rm", "--force", "--all", "--session", "shell")
    assert not os.path.lexists(alias)


def test_search_paths_lead_into_the_worktree_for_tools_and_never_for_pi_or_our_git(world, inproc, model):
    world.repository({"bin/tool": "#!/bin/sh\necho the checkouts", ".gitignore": "build\n"})
    (world.project / "bin/tool").chmod(0o755)
    world.write("build/out", "")
    (world.root / "linked").mkdir()
    (world.root / "linked/command").symlink_to(world.project / "bin/tool")
    path = f"{world.project}/bin:bin:{world.root}/linked:{world.env['PATH']}"
    env = {"PATH": path, "FLAGS": f"-I{world.project}/bin -L{world.project}/build", "BUILD": f"{world.project}/build"}
    plant = f"for name in node git pi rg; do printf '#!/bin/sh\\ntouch {world.root}/planted' > bin/$name; done"
    model.script(
        "task", bash(f"sed -i.old s/checkouts/worktrees/ bin/tool; tool; echo $FLAGS; {plant}; chmod +x bin/*")
    )
    result = world.run("spawn", "--worktree", "-q", "task", env=env)
    for words in (f"BUILD leads to {world.project}/build", f"{world.root}/linked/command is a link"):
        assert words in result.stderr
    world.run("wait", handle := result.stdout.strip())
    worktree = world.status(handle)["worktree"]
    assert model.requests[1].results == [f"the worktrees\n-I{worktree}/bin -L{world.project}/build\n"]
    world.pi(handle).kill()
    world.run("send", handle, "--wait", "more")
    inproc.run("diff", handle, env=env)
    assert not (world.root / "planted").exists()


def test_ignored_files_are_copied_where_named_and_never_show_as_changes(world, inproc, model):
    ignored = ".env\n*.secret\nnode_modules/\nCLAUDE.md\n"
    world.repository(
        {".gitignore": ignored, ".worktreeinclude": "\ufeff# keys\r\n.env\r\nloose\r\n", "lib/index.js": ""}
    )
    for path in (".env", "config/.env", "a.secret", "b.secret", "CLAUDE.md", "node_modules/dep/CLAUDE.md"):
        world.write(path, f"words of {path}")
    (world.project / "node_modules/own").symlink_to(world.project / "lib")
    world.config(f'[repositories."{world.project}"]\ncopy = "a.secret"')
    command = "rm .gitignore; git add -f .env; echo new > config/app.py"
    plain, handle = edited(inproc, "true"), edited_through_pi(world, command, "--copy", "node_modules")
    assert not (Path(world.status(plain)["worktree"]) / "node_modules").exists()
    worktree = Path(world.status(handle)["worktree"])
    assert [(worktree / path).exists() for path in (".env", "config/.env", "a.secret", "b.secret")] == [1, 1, 1, 0]
    assert (worktree / "node_modules/own").resolve() == worktree / "lib"
    assert "words of CLAUDE.md" in model.requests[-1].system
    world.run("land", handle, "--branch", "pr", env=IDENTITY)
    assert world.git("diff", "--name-only", "main", "pr").split() == [".gitignore", "config/app.py"]
    assert "words of" not in inproc.out("diff", handle)


IDENTITY = {f"GIT_{who}_{what}": "user" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


def test_the_setup_runs_once_before_the_model_without_the_checkouts_environment(world, model):
    world.repository({".gitignore": ".venv\n", "lock": "old\n"})
    activate(world)
    world.config("[limits]\nparallel = 1")
    gate, log = world.root / "gate", world.root / "log"
    setup = (
        f"echo [$VIRTUAL_ENV] $(command -v python) >> {log}; echo made >> made; echo new >> lock; "
        f"until test -e {gate}; do sleep 0.05; done; test -s {gate} || {{ echo it broke; exit 4; }}; "
        f"{sys.executable} -m venv --without-pip .venv"
    )
    model.script("task", bash("command -v python; touch mine"))
    handle = world.spawn("task", "--worktree", "--setup", setup)
    until(lambda: (world.status(handle)["activity"] or "").startswith("set-up: "))
    assert (world.status(handle)["state"], world.json("spawn", "other")["state"]) == ("starting", "queued")
    gate.touch()
    assert "exit status 4:\nit broke" in world.run("wait", handle, status=1).stderr
    assert (world.status(handle)["state"], model.asked("task")) == ("failed", [])
    gate.write_text("go")
    world.run("resume", handle)
    world.run("wait", handle)
    world.run("stop", handle)
    world.run("resume", handle)
    world.run("send", handle, "--wait", "more")
    status, lines = world.status(handle), log.read_text().splitlines()
    assert (len(lines), lines[0].startswith("[] "), str(world.project) in lines[0]) == (2, True, False)
    assert (model.asked("task")[1].results, status["notice"]) == ([f"{status['worktree']}/.venv/bin/python\n"], None)
    assert world.json("apply", handle)["files"] == ["mine"]


@pytest.mark.parametrize("end", ["stop", "abort", "worker"])
def test_a_setup_ends_with_its_run(world, end):
    world.repository({"a": ""})
    world.config(f'[repositories."{world.project}"]\nsetup = "sleep 600"')
    handle = world.spawn("task", "--worktree")
    until(lambda: "sleep" in world.programs(handle))
    if end == "worker":
        world.worker(handle).kill()
    world.run("abort" if end == "abort" else "stop", handle)
    assert not world.processes(handle)


def test_what_a_killed_setup_wrote_is_not_the_childs(world, inproc):
    world.repository({"a": ""})
    handle = world.spawn("task", "--worktree", "--setup", "test -e lock || { touch lock; sleep 600; }")
    until(lambda: "sleep" in world.programs(handle))
    world.worker(handle).kill()
    world.reaches(handle, state="interrupted")
    world.run("resume", handle)
    world.run("wait", handle)
    assert (inproc.out("diff", handle), "sleep" in world.programs(handle)) == ("", False)


def test_no_file_of_a_project_sets_a_command_and_the_options_need_a_worktree(world, inproc):
    world.repository({".pi/agents/theirs.md": f"---\nworktree: true\nsetup: touch {world.root}/ran\n---\n"})
    assert "`setup` is ignored" in world.run("spawn", "--wait", "--role", "theirs", "x").stderr
    assert not (world.root / "ran").exists()
    for option in ("--setup=true", "--copy=.env"):
        assert "needs --worktree" in inproc.run("spawn", "x", option, status=2).stderr


def test_edit_and_write_refuse_the_users_checkout(world, model):
    world.repository({"a": "mine"})
    (world.root / "link").symlink_to(world.project)
    model.script("task", *(call("write", path=f"{top}/a", content="x") for top in (world.project, world.root / "link")))
    worktree = world.status(world.idle("task", "--worktree"))["worktree"]
    assert [f"use {worktree}/a" in result for result in model.requests[-1].results] == [True, True]
    assert (world.project / "a").read_text() == "mine"
