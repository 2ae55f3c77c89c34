"""The user's machine is left as it was."""

import re
import shutil
import signal
import subprocess
import sys
from functools import partial

import psutil
import pytest
from support.model import bash, hold, say
from support.world import command_line, is_alive, until

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")


def daemon(world):
    """A command that leaves one behind, and a way to find it."""
    note = world.root / "daemon"
    command = (
        f"(env -i setsid sh -c 'echo $$ > {note}; exec sleep 600' >/dev/null 2>&1 &); until [ -s {note} ]; do :; done"
    )
    return command, lambda: psutil.Process(int(until(lambda: note.exists() and note.read_text())))


@on_linux
def test_an_orphan_is_ended_even_after_its_worker_was_killed_and_none_stays_a_zombie(world, model):
    command, find = daemon(world)
    model.script("task", bash(command), bash("sleep 0.1 & while [ -e /proc/$! ]; do :; done"), last := hold())
    model.script("task", say("done"))
    handle = world.spawn("task")
    last.wait()
    world.worker(handle).kill()
    assert is_alive(orphan := find())
    world.run("stop", handle)
    assert not is_alive(orphan)


@on_linux
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_land_that_is_ended_takes_its_check_along(shop, number):
    world, child = shop.world, shop.child("touch new")
    command, find = daemon(world)
    options = ("--branch", "pr", "--check", f"{command}; sleep 600")
    heed = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
    land = world.start("land", child.handle, *options, env={"PATH": shop.full_path}, preexec_fn=heed)
    processes = [find(), *psutil.Process(land.pid).children(recursive=True)]
    land.send_signal(number)
    world.finish(land, -number)
    until(lambda: not any(map(is_alive, processes)))


def test_a_command_that_is_ended_takes_its_git_along(world):
    world.repository({".gitattributes": "slow filter=slow"})
    world.git("config", "filter.slow.clean", "sleep 600")
    world.write("slow", "")
    spawn = world.start("spawn", "--worktree", "x")
    until(lambda: ["sleep", "600"] in map(command_line, world.processes()))
    spawn.terminate()
    world.finish(spawn, -signal.SIGTERM)
    assert world.processes() == []


def test_a_server_that_we_start_holds_no_task_or_key_and_gives_the_user_their_own(world):
    handle = world.spawn("private words", env={"SOME_KEY": "of-the-spawn"})
    server = psutil.Process(int(world.tmux("display", "-p", "#{pid}")))
    assert "private" not in " ".join(server.cmdline())
    assert "of-the-spawn" not in world.tmux("show-environment", "-g")
    assert world.tmux("display", "-p", "-t", f"=pi-subagent-{handle}:", "#W") == "private words"
    world.env |= {"A_KEY": "mine", "Z_KEY": "mine too"}
    world.tmux("new", "-d", "-s", "mine", "sleep 600")
    assert "KEY" not in world.tmux("show", "-t", "=mine:", "update-environment") != ""
    world.tmux("new", "-d", "echo $A_KEY $Z_KEY $SOME_KEY > draft; mv draft seen")
    assert until((seen := world.project / "seen").exists) and seen.read_text() == "mine mine too\n"


def test_the_users_own_server_keeps_its_options(world):
    world.tmux("new", "-d", "sleep 600")
    before = [world.tmux("show", scope) for scope in ("-g", "-s")]
    world.spawn("task")
    assert [world.tmux("show", scope) for scope in ("-g", "-s")] == before


def test_long_output_goes_with_the_run(world, model):
    others = world.write(world.root / "tmp/pi-bash-0123456789abcdef.log", "")
    model.script("task", bash("seq 50000"), say("done"))
    handle = world.idle("task", env={"TMPDIR": str(others.parent)})
    assert len(list(others.parent.glob("pi-bash-*"))) == 2
    world.run("rm", handle)
    assert list(others.parent.glob("pi-bash-*")) == [others]


def on_a_small_disk(world, folder, script):
    """What a script prints for which that folder is a disk of 4 MiB."""
    folder.mkdir(exist_ok=True)
    disk = [
        shutil.which("bwrap"),
        "--dev-bind",
        "/",
        "/",
        "--size",
        str(4 << 20),
        "--tmpfs",
        folder,
        "--chdir",
        world.project,
    ]
    command = [*disk, "sh", "-c", f"exec >{world.root}/said 2>&1; {script}"]
    subprocess.run(command, env=world.env, timeout=120, check=False)
    return (world.root / "said").read_text()


@on_linux
def test_a_full_disk_is_named_and_the_turn_goes_on_once_there_is_room(world, model):
    fill = f"cat /dev/zero > {world.state}/filler"
    model.script("task", bash(f"{fill}; seq 9000"), say("lost " * 9000))
    script = f"subagent spawn -n a --wait task; echo $?; rm {world.state}/filler; "
    script += "subagent resume a; subagent wait a; echo $?"
    said = on_a_small_disk(world, world.state, script)
    assert re.search(r"(?s)disk is full.*\n1\n.*\n0\n$", said), said


@on_linux
def test_a_full_disk_is_named_when_git_meets_it(world):
    script = "git init -q; git -c user.name=a -c user.email=a@b commit -qm a --allow-empty"
    said = on_a_small_disk(world, world.project, f"{script}; head -c 3M /dev/urandom >big; subagent spawn --worktree x")
    assert ("the disk is full" in said, ".gitignore" in said) == (True, False), said
