"""The report distrusts "done", and the description of a pull request is fit for other people."""

import shutil

import pytest
from markdown_it import MarkdownIt
from support.night import Night, with_message

from subagent_cli.cli.report import markdown
from subagent_cli.core import events as ev
from subagent_cli.results import needs
from subagent_cli.results.records import Report, Row
from subagent_cli.store.journal import Journal
from subagent_cli.store.locks import locked

HOSTILE = "![x](http://a.b/x.png) | `a` www.b.c @someone #12\n# forged\n```\n<img src=x> \\`[l](http://a.b)`\x1b[2J"


@pytest.fixture
def night(world, monkeypatch):
    return Night(world, monkeypatch)


def test_work_that_has_completed_may_still_need_a_person(night, world, inproc):
    night.batch(lazy={}, survey={}, adds={"after": "survey"}, weakens={}, ignored={}, vanishes={})
    night.work("lazy", "true", "Done! All tests pass.")
    night.work("survey", "true")
    night.land()
    night.work(
        "adds", "echo 'assert 2 == 2' >> tests/test_a.py", "Perfect! Added the tax.\n\nIt is 20%. I did not add a test."
    )
    night.work("weakens", "echo pass > tests/test_a.py")
    night.work("ignored", "touch audit.log")
    night.work("vanishes", "touch x")
    shutil.rmtree(inproc.json("status", "vanishes")["worktree"])
    found = night.needs()
    assert [each for each in found if each[0] not in ("unlanded",)] == [
        ("gone", "vanishes"),
        ("no_changes", "lazy"),
        ("weakened", "weakens"),
        ("ignored", "ignored"),
    ]
    row = inproc.json("report")["runs"][2]
    assert (row["files"], row["gist"]) == (["tests/test_a.py"], "Added the tax. I did not add a test.")
    assert "| `tests/test_a.py` | no |" in (text := inproc.out("report")) and "I did not add a test.` |" in text


def test_a_run_that_is_quiet_or_looping_is_named_while_it_works(night, monkeypatch):
    night.batch(a={})
    journal = Journal(run := night.folder("a"))
    journal.append(ev.Admitted(), ev.Taken(journal.refresh().pending[0].id, 1), ev.PiReady("m", None, None))
    with locked(run.worker_lock):
        assert night.needs() == []
        monkeypatch.setattr(needs, "_LONG_QUIET", 0)
        assert night.needs() == [("quiet", "a")]
        journal.append(ev.Intervened("nudge", "the same call five times"))
        assert night.needs() == [("looping", "a")]


def test_the_pull_request_says_what_was_done_and_what_is_missing(night, world, inproc):
    check = f"{world.root}/bin/true"
    night.batch(
        {"branch": "pr", "check": check},
        tax={"prompt": "Add tax(cents), at 20%", "file": "shared"},
        odd={"prompt": HOSTILE},
        dead={},
        late={},
    )
    assert "no commit to describe" in inproc.run("report", "--pr", status=2).stderr
    worktree = inproc.json("status", "tax")["worktree"]
    answer = f"I wrote {worktree}/tax. I could not read {world.home}/notes/rates.txt or /api/rates."
    night.work("tax", "touch tax", with_message(answer, "Add tax\n\nIt rounds down."))
    night.work("odd", "touch odd", HOSTILE)
    night.work("dead", "true", error=f"cannot open {world.root}/key")
    night.land()
    text = inproc.out("report", "--pr")
    commit = world.git("rev-parse", "--short=7", "pr~")
    assert text.startswith("2 commits, with the work of 2 of 4 tasks given to coding agents. `true` passes on the last")
    assert (
        f"### {commit} Add tax\n\n- **Task:** Add tax(cents), at 20%\n- **Done:** It rounds down.\n"
        "- **The agent says:** I could not read rates.txt or `/api/rates`.\n- **Files:** `tax`\n- **Evidence:** "
    ) in text
    assert "`true` passed on this commit; no review; written by `scripted/one`." in text
    missing = text.partition("## Missing")[2]
    assert "`dead` (Do dead): the request failed: cannot open key." in missing and "`late`" in missing
    assert str(world.root) not in text and "/tmp" not in text
    html = MarkdownIt("commonmark").enable("table").render(text)
    assert not any(each in html for each in ("<a ", "<img", "\x1b", "<h1")) and "<code>@someone</code>" in html


def test_of_the_runs_that_have_not_begun_only_the_first_have_rows():
    waiting = [Row(f"{number:06}", f"t:{number}", "Do it", "queued") for number in range(23)]
    paused = Row("ffffff", "paused", "Do it", "queued", seconds=3)
    text = markdown(Report("night", None, 0, 3, [], [*waiting, paused], [], None, []))
    assert [f"| `{name}` |" in text for name in ("t:19", "t:20", "paused")] == [True, False, True]
    assert "Runs: 24 queued." in text and text.endswith("Not shown: 3 more runs that had not begun.")
