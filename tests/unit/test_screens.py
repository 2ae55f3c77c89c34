"""The rules of what is drawn, without a terminal."""

import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.text import Text

from subagent_cli import Request, Status, Usage
from subagent_cli.cli.dashboard.pager import Pager
from subagent_cli.cli.terminal import call, markdown, runs, story
from subagent_cli.core.names import name_for
from subagent_cli.pi.call_view import call_view
from subagent_cli.system.tmux import window_name


def plain(rows):
    return [row.plain for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        "a Vec<Kept> b\n\n<div>\nKept\n</div>\n\n<!-- Kept -->",
        "[Kept]: http://example.org\n\n![Kept](Kept.png) [a](Kept)",
        "| a | b |\n|---|---|\n| Kept | Kept | Kept |",
        "| a | b |\n|---|---|\n| " + "x" * 33 + " Kept | Kept |",
        "|" + "Kept|" * 30 + "\n|" + "-|" * 30,
        "> " * 30 + "Kept",
        "".join("  " * depth + "- Kept\n" for depth in range(25)),
        "```nonesuch\n" + "Kept " * 30,
    ],
)
def test_markdown_loses_no_word(text):
    rows = markdown.rows(text, 40)
    assert "".join(plain(rows)).count("Kept") == text.count("Kept")
    assert max(row.cell_len for row in rows) <= 40


def test_markdown_keeps_line_breaks_and_underscores_and_obeys_no_escape():
    assert plain(markdown.rows("**a** __init__.py\nb &#27; \x1b[2J", 40)) == ["a __init__.py", "b &#27; ␛[2J"]


@pytest.mark.parametrize(
    "text",
    ["src/**/*.py and lib/**/*.ts", "w*h*2", "3. a\n7. b", r"C:\me\.config", "handlers[name](arg)", "- old\n+ new"],
)
def test_markdown_leaves_alone_what_only_looks_like_it(text):
    assert "\n".join(plain(markdown.rows(text, 40))) == text


@pytest.mark.parametrize("joiner", ["\u1100", "\u093e", "\u0301", "\U0001f1e9", "\U0001f3fd", "क\u093e"])
def test_no_run_of_joined_characters_pushes_a_commands_end_off_the_screen(joiner):
    rows = plain(call.rows(Request("", "bash", {"command": f"echo a{joiner * 80} ; rm x"}), 40))
    assert "".join(row[2:] for row in rows).endswith("; rm x")
    assert all(sum(1 + (unicodedata.east_asian_width(each) == "W") for each in row) <= 40 for row in rows)


def test_a_progress_bar_shows_its_last_state():
    assert plain(story.output_rows("10%\r90%\r\n\x1b[32mok\x1b[0m\n", 40)) == ["  90%", "  ok"]


def test_each_kind_of_call_has_its_own_form():
    def drawn(tool, **arguments):
        return plain(call.rows(Request("", tool, arguments), 20))

    assert drawn("bash", command="ls") == ["  ls"]
    assert drawn("bash", command="a\nb" + " " * 20 + "c", timeout=5) == [
        *("• │ timeout: 5", "1 │ a", "2 │ b" + " " * 15, "↪ │      c"),
    ]
    assert drawn("edit", path="p", edits=[{"oldText": "a\nb", "newText": "a\nc"}]) == [
        *("• │ path: p", "change 1 of 1", "  │ a", "- │ b", "+ │ c"),
    ]
    assert drawn("edit", edits=[{"oldText": "a", "newText": "b", "x": True}])[-1] == "• │ edits[0].x: true"
    assert drawn("mcp", **{"to: me": {"a": [""]}}) == ['  "to: me".a[0]: ""']
    assert drawn("write", content="\u3164\t\r") == ["  <U+3164>→   <U+00", "↪ 0D>"]


VALUES = st.recursive(
    st.text() | st.integers() | st.none(), lambda each: st.lists(each) | st.dictionaries(st.text(), each), max_leaves=4
)


@given(
    st.sampled_from(["bash", "write", "edit"]),
    st.dictionaries(st.sampled_from(["command", "content", "edits"]), VALUES),
)
def test_a_call_has_no_invisible_character_and_no_row_too_wide(tool, arguments):
    assert all(line.text.isprintable() for line in call_view(tool, arguments).lines)
    assert all(row.cell_len <= 30 for row in call.rows(Request("", tool, arguments), 30))


@given(st.text("ab\n"), st.text("ab\n"))
def test_an_edit_shows_all_of_the_old_and_the_new(old, new):
    lines = call_view("edit", {"edits": [{"oldText": old, "newText": new}]}).lines
    for side, text in (("removed", old), ("added", new)):
        assert "\n".join(line.text for line in lines if line.kind in ("text", side)) == text


@given(st.lists(st.integers(0, 9), max_size=8), st.integers(1, 8), st.lists(st.integers(-8, 8), max_size=6))
def test_the_pager_scrolls_as_if_its_blocks_were_one_list(sizes, height, moves):
    blocks = [[Text(f"{index}.{row}") for row in range(size)] for index, size in enumerate(sizes)]
    rows, pager = [row for block in blocks for row in block], Pager([lambda _, b=b: b for b in blocks], follows=True)
    top = last = max(0, len(rows) - height)
    for move in [*moves, 0]:
        assert (pager.rows(80, height), pager.has_more) == (rows[top : top + height], top < last)
        pager.scroll(move)
        top = max(0, min(last, top + move))


def status(handle, state, outcome=None, **more):
    blank = dict.fromkeys(list(Status.__dataclass_fields__)[:30]) | {"age": "1m", "cwd": "/x", "session": "s"}
    given = {"handle": handle, "created_at": handle, "state": state, "outcome": outcome, "usage": Usage(cost=0.001)}
    return Status(**blank | given | {"asleep": False} | more)


def test_what_needs_a_person_comes_first_then_what_works_then_the_newest():
    states = [("busy",), ("idle", "error"), ("idle", "completed"), ("blocked",), ("queued",), ("stopped", "error")]
    statuses = [status(str(age), *each) for age, each in enumerate(states)]
    assert [each.handle for each in runs.in_order(statuses)] == list("310452")


@pytest.mark.parametrize("width", [40, 80, 200])
def test_a_row_fits_and_keeps_the_end_of_its_path(width):
    wide = status("abcdef", "idle", "check_failed", name="日本語" * 20, task="x" * 120, cwd="/日本語" * 20 + "/end")
    row = runs.Layout([wide], width, [runs.FOLDER, runs.ACTIVITY]).row(wide)
    assert (row.cell_len <= width, row.plain.endswith("<$0.01"), "/end" in row.plain) == (True, True, width > 40)


@given(st.text())
def test_a_windows_name_is_nothing_that_tmux_would_run(text):
    name = window_name(text)
    assert 0 < len(name) <= 30
    assert re.sub("[ -]", "x", name).isalnum()


def test_items_whose_names_were_cut_are_shown_by_what_tells_them_apart():
    kinds = ("stripe", "paypal", "adyen")
    items = [f"services/billing/internal/adapters/gateway_{kind}/handlers/request_handler.py" for kind in kinds]
    statuses = [status("abcdef", "busy", name=name_for("types", item), item=item) for item in items]
    layout = runs.Layout(statuses, 80, [runs.ACTIVITY, runs.AGE, runs.FOLDER])
    assert all(kind in layout.row(each).plain for kind, each in zip(kinds, statuses, strict=True))
