"""What was stored opens: from an earlier release, cut short or damaged."""

import json
import os
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.paths import STORED
from support.stored import unpack_state
from support.world import json_lines

from subagent_cli.core.events import Event, Named
from subagent_cli.core.settings import Sandbox, Settings, WorktreeSettings
from subagent_cli.pi.transcript import Transcript
from subagent_cli.store.codec import FORMAT, encode_event, encoded
from subagent_cli.store.journal import Journal
from subagent_cli.store.paths import Home

REUSING = settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def run(tmp_path):
    unpack_state(tmp_path / "state", tmp_path)
    return next(run for run in Home(str(tmp_path / "state")).runs() if Journal(run).refresh().name == "answered")


def test_a_journal_cut_anywhere_reads_as_its_whole_lines_and_takes_more(run, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    path, journal = Path(run.journal), Journal(run, from_start=True)
    data, states = path.read_bytes(), {0: journal.state}
    for _ in journal.advance():
        states[journal.offset] = journal.state
    near_ends = {end + step for end in states for step in (-2, -1, 0, 1, 2)}
    for size in (size for size in reversed(range(len(data) + 1)) if size in near_ends or size % 11 == 0):
        path.write_bytes(data[:size])
        whole = data[:size].rfind(b"\n") + 1
        assert Journal(run).refresh() == states[whole]
        cache = Path(run.cache).read_bytes()
        Journal(run).append(Named("later"))
        assert Journal(run, from_start=True).refresh() == states[whole]._replace(name="later")
        Path(run.cache).write_bytes(cache)


@REUSING
@given(st.data())
def test_a_damaged_or_deleted_cache_changes_nothing(run, data):
    cache, journal = Path(run.cache), Journal(run, from_start=True)
    truth = journal.refresh()
    journal.append(Named(truth.name))
    sound = cache.read_bytes()
    start = data.draw(st.integers(0, 400))
    cache.write_bytes(sound[:start] + data.draw(st.binary(max_size=4)) + sound[data.draw(st.integers(start, 400)) :])
    assert Journal(run).refresh() == truth
    cache.unlink()
    assert Journal(run).refresh() == truth


@REUSING
@given(st.data())
def test_a_torn_last_line_of_a_transcript_hides_nothing_else(run, tmp_path, data):
    whole, path = Path(run.transcript).read_bytes(), tmp_path / "torn.jsonl"
    entries = json_lines(Path(run.transcript))
    path.write_bytes(torn := whole[: data.draw(st.integers(0, len(whole)))])
    transcript, count = Transcript(str(path)), torn.count(b"\n")
    assert [entry for _, entry in transcript.entries()] == entries[:count]
    transcript.seal()
    path.write_bytes(path.read_bytes() + b'{"type": "later"}\n')
    found = [entry for _, entry in transcript.entries()]
    assert (found[:count], found[-1]) == (entries[:count], {"type": "later"})


def test_a_newer_format_is_refused_by_name_and_left_untouched(world, inproc, run):
    world.env["SUBAGENT_HOME"] = run.session.home.path
    world.write(run.settings, json.loads(Path(run.settings).read_text()) | {"format": 99})
    before = {path: path.read_bytes() for path in Path(run.path).iterdir()}
    commands = ["status", "wait", "send x", "logs", "stop", "resume", "abort", "rename x", "goal x", "rm --force"]
    for verb, *rest in map(str.split, commands):
        assert f"{run.handle} is stored in format version 99" in inproc.run(verb, run.handle, *rest, status=1).stderr
    inproc.run("prune", "--older-than", "0", status=1)
    assert {path: path.read_bytes() for path in Path(run.path).iterdir()} == before


def test_what_is_stored_has_the_shape_of_its_format():
    """Names and defaults are stored. Once the format is released, a change here needs a new one, and its upgrade."""
    events = {
        json.loads(encode_event(kind(*[None] * len(kind._fields)), 0))["event"]: kind._fields
        for kind in get_args(Event)
    }
    settings = Settings("", 0, "", "", worktree=WorktreeSettings(""), sandbox=Sandbox())
    shape = json.loads(json.dumps({"events": events, "settings": encoded(settings)}))
    assert shape == json.loads((STORED / f"format-{FORMAT}/shape.json").read_text())
