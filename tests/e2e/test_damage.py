"""Damage gives no false success, and hides no answer."""

import psutil
import pytest
from support.damage import zero_line
from support.model import bash
from support.world import is_alive, until


def crash(world, handle):
    world.worker(handle).kill()
    until(lambda: not world.processes(handle))


def test_a_transcript_that_is_lost_in_a_crash_is_named(world, model):
    handle, _ = world.busy()
    crash(world, handle)
    transcript = world.folder(handle) / "transcript.jsonl"
    whole = transcript.read_bytes()
    for damage in (transcript.unlink, lambda: transcript.write_bytes(b"")):
        damage()
        assert f"{transcript} has lost 1 of its messages" in world.run("resume", handle, status=1).stderr
        assert "transcript.jsonl" in world.run("logs", handle, status=1).stderr
    transcript.write_bytes(whole)
    world.run("resume", handle)
    world.run("wait", handle)
    assert model.requests[-1].prompts[0] == "task"


@pytest.mark.parametrize("when", ["idle", "busy", "asleep"])
def test_a_transcript_that_is_cut_under_a_run_fails_it_and_doubles_nothing(world, inproc, model, when):
    handle, reply = inproc.stored() if when == "asleep" else world.idle(), model.hold("second")
    if when == "busy":
        world.run("send", handle, "second")
        reply.wait()
    transcript = world.folder(handle) / "transcript.jsonl"
    transcript.write_bytes(b"".join(transcript.read_bytes().splitlines(keepends=True)[:-1]))
    reply.release()
    # An idle worker may notice before the message comes, and then it is `send` that refuses.
    command = ["wait", handle] if when == "busy" else ["send", handle, "--wait", "second"]
    assert "transcript.jsonl has lost" in world.run(*command, status=1).stderr
    assert len(model.asked("second")) == (when == "busy")
    assert world.out("wait", handle, "--turn", "1") == "re: first"
    world.run("stop", handle)


@pytest.mark.parametrize("live", [False, True])
def test_zeros_at_the_end_of_a_journal_are_cut_off(world, inproc, live):
    handle = world.idle() if live else inproc.stored()
    inproc.run("wait", handle)
    journal = world.folder(handle) / "journal.jsonl"
    zero_line(journal, -1, newline=live)
    assert world.out("send", handle, "--wait", "second") == "re: second"
    assert b"\0" not in journal.read_bytes()
    assert [world.out("wait", handle, "--turn", turn) for turn in "12"] == ["re: first", "re: second"]


def test_one_lost_line_of_either_file_stops_the_run_by_name(world, model):
    model.script("first", bash("true"))
    world.run("send", handle := world.idle(), "--wait", "second")
    world.run("stop", handle)
    files = {name: (world.folder(handle) / name).read_bytes() for name in ("transcript.jsonl", "journal.jsonl")}
    for name, mark, replacement in (
        ("transcript.jsonl", b'"toolResult"', b""),
        ("transcript.jsonl", b'"toolCall"', b'{"type": "message", "message": {"role": "toolResult"}}\n'),
        ("journal.jsonl", b'"taken"', b""),
        ("journal.jsonl", b'"accepted"', b""),
    ):
        lines = files[name].splitlines(keepends=True)
        lines[next(place for place, line in enumerate(lines) if mark in line)] = replacement
        for each, content in (files | {name: b"".join(lines)}).items():
            world.write(world.folder(handle) / each, content)
        assert f"{name} has lost" in world.run("resume", handle, status=1).stderr, mark
    world.run("rm", "--force", handle)
    assert len(model.requests) == 3


def test_zeros_in_the_place_of_whole_turns_give_no_stale_answer(world, inproc):
    inproc.follow_up(handle := inproc.stored(), "second")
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
