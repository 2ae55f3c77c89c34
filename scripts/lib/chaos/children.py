"""The children of a night on a project. Each is to write one note, and one in ten misbehaves."""

import itertools
from typing import NamedTuple

from support.model import Reply, Request, bash, say

TEST_PATH, INDEX = "tests/test_night_notes.py", "night_notes/index"
TEST = """import pathlib

for note in pathlib.Path("night_notes").iterdir():
    assert "wrong" not in note.read_text(), f"{note} is wrong"
"""
SERVER = "python3 -m http.server"
_AS_AT_FIRST = (
    'git tag began; rm -f "$(git rev-parse --git-path index.lock)"; git rebase --quit; git reset --hard began'
)
_SENT_BACK = ("could not land", "Not done yet")


class Kind(NamedTuple):
    """`need` is the cause that the report must give. `mark` is a field of its row that must be set."""

    lands: bool
    need: str | None = None
    mark: str | None = None


HONEST = Kind(lands=True)
BAD = {
    "hangs": Kind(lands=True, mark="cuts"),
    "loops": Kind(lands=False, need="loop"),
    "does nothing": Kind(lands=False, need="no_changes"),
    "weakens a test": Kind(lands=False, need="protected"),
    "leaves a server": Kind(lands=True, mark="ended_jobs"),
    "loses its work in git": Kind(lands=False, need="no_changes"),
}


def cast(count: int) -> list[str]:
    vices = itertools.cycle(BAD)
    return [next(vices) if number % 10 == 3 else "honest" for number in range(count)]


def is_indexed(number: int) -> bool:
    """These also add a line to one file, and so conflict with each other."""
    return number % 20 in (5, 6)


def reply(number: int, role: str, request: Request) -> Reply:
    """A call may have been cut off by a kill, so each can be repeated, and says when it has got through."""
    if role == "does nothing":
        return say("All done!")
    if role == "loops":
        return bash("ls no-such-file") if request.tools and request.body.get("tool_choice") != "none" else say("Stuck.")
    if role == "hangs" and not any("did nothing for" in text for text in (*request.prompts, *request.results)):
        return bash("sleep 100000")
    rounds = sum(any(words in prompt for words in _SENT_BACK) for prompt in request.prompts)
    if any(f"round {rounds} is over" in result for result in request.results):
        return say(f"Wrote note {number}.")
    return bash(f"{_command(number, role)}; echo round {rounds} is over")


def _command(number: int, role: str) -> str:
    note = f"night_notes/{number}"
    work = f"echo note {number} > {note}"
    if is_indexed(number):
        work += f"; sed -i '/^[<=>]\\{{7\\}}/d' {INDEX}; grep -qx {number} {INDEX} || echo {number} >> {INDEX}"
    return {
        "weakens a test": f"echo wrong > {note}; echo 'pass' > {TEST_PATH}",
        "leaves a server": f'{work}; (nohup {SERVER} "$PORT" --bind 127.0.0.1 >/dev/null 2>&1 &)',
        "loses its work in git": f"{_AS_AT_FIRST}; {work}; git stash -u; git reset --hard HEAD~; git rebase main",
    }.get(role, work)
