"""Damage gives no false success, and hides no answer."""

import psutil
import pytest
from support.model import bash
from support.world import is_alive, until

from subagent_cli.system.processes import is_same_session


def crash(world, handle):
    world.worker(handle).kill()
    until(lambda: not world.processes(handle))


def zero_line(path, which, *, newline=False):
    lines = path.read_bytes().splitlines(keepends=True)
    lines[which] = b"\0" * (len(lines[which]) - newline) + b"\n" * newline
    path.write_bytes(b"".join(lines))


@pytest.mark.parametrize("damage", ["emptied", "deleted"])
def test_a_transcript_that_is_lost_in_a_crash_is_named(world, model, damage):
    handle, _ = world.busy()
    crash(world, handle)
    transcript = world.folder(handle) / "transcript.jsonl"
    whole = transcript.read_bytes()
    transcript.unlink() if damage == "deleted" else transcript.write_bytes(b"")
    assert f"{transcript} has lost 1 of its messages" in world.run("resume", handle, status=1).stderr
    assert "transcript.jsonl" in world.run("logs", handle, status=1).stderr
    transcript.write_bytes(whole)
    world.run("resume", handle)
    world.run("wait", handle)
    assert model.requests[-1].prompts[0] == "task"


@pytest.mark.parametrize("when", ["idle", "busy", "asleep"])
def test_a_transcript_that_is_cut_under_a_run_fails_it_and_doubles_nothing(world, model, when):
    handle, reply = world.idle(), model.hold("second")
    if when == "busy":
        world.run("send", handle, "second")
        reply.wait()
    if when == "asleep":
        crash(world, handle)
    transcript = world.folder(handle) / "transcript.jsonl"
    transcript.write_bytes(b"".join(transcript.read_bytes().splitlines(keepends=True)[:-1]))
    if when != "busy":
        world.run("send", handle, "second")
    reply.release()
    assert "transcript.jsonl has lost" in world.run("wait", handle, status=1).stderr
    assert len(model.asked("second")) == (when == "busy")
    assert world.out("wait", handle, "--turn", "1") == "re: first"
    world.run("stop", handle)


@pytest.mark.parametrize("live", [False, True])
def test_zeros_at_the_end_of_a_journal_are_cut_off(world, model, live):
    handle = world.idle()
    if not live:
        crash(world, handle)
    journal = world.folder(handle) / "journal.jsonl"
    zero_line(journal, -1, newline=live)
    assert world.out("send", handle, "--wait", "second") == "re: second"
    assert b"\0" not in journal.read_bytes()
    assert [world.out("wait", handle, "--turn", turn) for turn in "12"] == ["re: first", "re: second"]


@pytest.mark.parametrize("name", ["journal.jsonl", "run.json"])
def test_damage_in_the_middle_leaves_every_answer_readable(world, name):
    handle = world.idle("first", "--name", "mine")
    world.run("send", handle, "--wait", "second")
    world.run("stop", handle)
    kinds = [event["event"] for event in world.journal(handle)]
    zero_line(world.folder(handle) / name, kinds.index("turn_ended") + 2 if name != "run.json" else 1)
    for verb in ("status", "wait", "rm", "resume"):
        error = world.run(verb, "mine", status=1).stderr
        assert (name in error, f"wait {handle} --turn" in error, "--force" in error) == (True, True, False)
    assert [world.out("wait", "mine", "--turn", turn) for turn in "12"] == ["re: first", "re: second"]


@pytest.mark.parametrize(
    ("name", "mark", "replacement"),
    [
        ("transcript.jsonl", b'"toolResult"', b""),
        ("transcript.jsonl", b'"toolCall"', b'{"type": "message", "message": {"role": "toolResult"}}\n'),
        ("journal.jsonl", b'"taken"', b""),
        ("journal.jsonl", b'"accepted"', b""),
    ],
)
def test_one_lost_line_of_either_file_stops_the_run_by_name(world, model, name, mark, replacement):
    model.script("first", bash("true"))
    world.run("send", handle := world.idle(), "--wait", "second")
    world.run("stop", handle)
    lines = (path := world.folder(handle) / name).read_bytes().splitlines(keepends=True)
    lines[next(place for place, line in enumerate(lines) if mark in line)] = replacement
    path.write_bytes(b"".join(lines))
    assert f"{name} has lost" in world.run("resume", handle, status=1).stderr
    world.run("rm", "--force", handle)
    assert len(model.requests) == 3


def test_zeros_in_the_place_of_whole_turns_give_no_stale_answer(world):
    world.run("send", handle := world.idle(), "--wait", "second")
    crash(world, handle)
    data = (journal := world.folder(handle) / "journal.jsonl").read_bytes()
    journal.write_bytes(data[: data.rindex(b'{"event":"accepted"')].ljust(len(data), b"\0"))
    assert "damaged" in world.run("wait", handle, status=1).stderr
    (world.folder(handle) / "state.json").unlink()
    assert "journal.jsonl has lost" in world.run("send", handle, "--wait", "third", status=1).stderr


@pytest.mark.parametrize("victims", [["pi"], ["worker", "pi"]])
def test_tools_are_found_without_their_environment(world, model, victims):
    left = "env -i nohup sleep 600 >/dev/null 2>&1 & echo $! > pids"
    model.script("task", bash(left), bash("exec env -i /bin/sh -c 'echo $$ >> pids; touch started; sleep 601'"))
    handle = world.spawn("task")
    until((world.project / "started").exists)
    tools = [psutil.Process(int(pid)) for pid in (world.project / "pids").read_text().split()]
    assert not any("SUBAGENT_RUN" in tool.environ() for tool in tools)
    processes = [getattr(world, name)(handle) for name in victims]
    processes[-1].suspend()
    for process in reversed(processes):
        process.kill()
    world.run("stop" if len(victims) > 1 else "wait", handle)
    assert not any(map(is_alive, tools))


def test_a_session_id_that_another_has_taken_since_is_left_alone():
    assert is_same_session(100, None, 100.5, has_leader=True)
    assert is_same_session(100, 200, 150, has_leader=False)
    assert not is_same_session(100, None, 150, has_leader=True)
    assert not is_same_session(100, 200, 300, has_leader=False)
    assert not is_same_session(100, None, 90_000, has_leader=False)
