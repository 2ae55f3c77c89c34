"""Captures the README's pictures from real runs with a scripted model: it prints the box, and writes `top` as SVG.

PYTHONPATH=tests python scripts/lib/pictures.py docs/top.svg [COLUMNS ROWS]
"""

import io
import re
import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text
from support.model import bash, call, hold, say
from support.parent import Parent
from support.world import World


def set_to_work(world: World, parent: Parent) -> None:
    world.repository({"api/limits.py": "def allow(user):\n    return True\n", "tests.sh": "sleep 600\n"})
    review = hold("`allow` returns True for every user, so no limit ever applies. It should")
    world.model.script("Review", call("grep", pattern="allow", path="api"), call("read", path="api/limits.py"), review)
    world.model.script("Find", call("grep", pattern="allow", path="api"), say("One place: api/limits.py, line 1."))
    world.model.script("Run", bash("sh tests.sh"))
    world.model.script("Document", call("subagent_ask", question="Per user or per key?"))
    parent.spawn("--name", "review", "--role", "review", "Review the rate limiter")
    review.wait()
    world.run("wait", parent.spawn("--name", "callers", "--role", "search", "--no-notify", "Find the callers of allow"))
    tests = parent.spawn("--name", "tests", "Run the tests")
    world.reaches(parent.spawn("--name", "docs", "--can-ask", "--no-notify", "Document the limits"), state="blocked")
    parent.spawn("--name", "summary", "--after", tests, "Summarize")


def main(path: str, columns: str = "100", rows: str = "18") -> None:
    with World() as world:
        parent = Parent(world, width=90)
        set_to_work(world, parent)
        print(parent.screen.shows("summary").strip())
        top = ("top", "--session", parent.session)
        screen = world.terminal(world.command, *top, width=columns, height=rows, env={"COLORTERM": "truecolor"})
        screen.shows("HANDLE")
        screen.press("j", "j")
        screen.shows("It should")
        screen.shows("quit")
        console = Console(record=True, width=int(columns), file=io.StringIO())
        console.print(Text.from_ansi(screen.text("-eN")), soft_wrap=True)
    svg = console.export_svg(title="subagent top").replace("<svg ", '<svg xml:space="preserve" ')
    Path(path).write_text(re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL))  # It is to fetch no font.


if __name__ == "__main__":
    main(*sys.argv[1:])
