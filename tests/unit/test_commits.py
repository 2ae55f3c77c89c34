"""Commit messages and gists, from what children really write."""

import pytest

from subagent_cli.core import commits
from subagent_cli.core.gist import gist

BLOCK = "<commit-message>\nAdd tax\n\nAt 20%.\n</commit-message>"


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (f"Added it.\n\n{BLOCK}\n", "Added it."),
        (f"Added it.\n```text\n{BLOCK}\n```\nAnything else?", "Added it.\n\nAnything else?"),
        (f"Added it.\n{BLOCK.removesuffix('</commit-message>')}", "Added it."),
        ("Added it.\n  <commit-message>Add tax\n\nAt 20%.</commit-message>", "Added it."),
        (f"Added it. {BLOCK}", "Added it."),
        (BLOCK, "Add tax\n\nAt 20%."),
    ],
)
def test_the_message_is_taken_out_of_the_answer(reply, answer):
    assert commits.split_reply(reply) == (answer, "Add tax\n\nAt 20%.")


def test_an_answer_that_only_speaks_of_the_tag_stays_whole():
    assert commits.split_reply(reply := "I left out the <commit-message> tag.") == (reply, None)


@pytest.mark.parametrize(
    "subject",
    [
        "wip",
        "WIP: tax",
        "fixup! Add tax",
        "update",
        "...",
        "Perfect! I've implemented tax",
        "All done! Here's what I did:",
        "I added tax",
        "x" * 200,
    ],
)
def test_chat_and_stopgaps_are_no_subjects(subject):
    assert str(commits.choose(subject, [subject], "Add tax.\nWith a test.", "name")) == "Add tax"


@pytest.mark.parametrize(
    "subject",
    ["Update the docs", "fix: round down", "Wipe the cache", "Done-callbacks run once", "税を追加", "I/O is buffered"],
)
def test_a_real_subject_is_kept(subject):
    assert commits.choose(subject, ["Other"], "Task", "name").subject == subject


def test_several_commits_become_one_with_their_trailers_in_one_block():
    signed = "Signed-off-by: A <a@b>"
    message = commits.choose(None, [f"Add tax\n\nWhy.\n\n{signed}", "wip", f"Test it\n\nBug: 7\n{signed}"], "", "")
    assert str(message.with_trailers(["Ours: 1"])) == f"Add tax\n\nWhy.\n\nTest it\n\n{signed}\nBug: 7\nOurs: 1"


@pytest.mark.parametrize(
    ("task", "subject"),
    [
        ("\n# Add tax\n\nDetails", "Add tax"),
        (
            "Add tax(cents) to the prices module, at 20%, rounding down, and with a test for each case",
            "Add tax(cents) to the prices module, at 20%, rounding down",
        ),
        ("word " * 40, f"{'word ' * 13}word…"),
        ("x" * 100, "x" * 72),
        (f"Type {'folder/' * 12}stripe/app.py", f"Type …/{'folder/' * 7}stripe/app.py"),
        (f"Type {'folder/' * 12}app.py {'word ' * 20}", f"Type …/{'folder/' * 4}app.py {'word ' * 5}word…"),
        ('<file name="/home/me/spec.md">\nSpec\n</file>', "name"),
        ("\x1b]0;title\x07Add \u202etax\x00", "Add tax"),
    ],
)
def test_a_subject_from_the_task(task, subject):
    assert commits.from_task(task, "name").subject == subject


@pytest.mark.parametrize(
    ("answer", "wanted"),
    [
        (
            "Perfect! I've added `tax`.\n\n## Summary\n- It rounds.\n- I didn't run the tests.",
            "I've added `tax`. I didn't run the tests.",
        ),
        ("All done! Here's what I did:\n1. Added tax\n```\ncannot import\n```", "Added tax"),
        ("Done.", "Done."),
        ("Did it.\n\nNot done:\n- the tests\n- the migration\n\nBye.", "Did it. Not done: the tests; the migration"),
        (
            "Did it. It rounds. 3 tests fail. The migration is missing.",
            "Did it. 3 tests fail. The migration is missing.",
        ),
    ],
)
def test_the_gist_keeps_what_an_answer_admits(answer, wanted):
    assert gist(answer) == wanted
