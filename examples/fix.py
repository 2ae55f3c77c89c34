"""A child fixes the code in a worktree, so your files change only once the tests pass there."""

import sys

from subagent_cli import Session

with Session("fix") as session:
    run = session.spawn(
        "Make the tests pass.", role="implement", worktree=True, check="pytest -q", max_fixes=5, max_cost=2
    )
    turn = run.wait(timeout="1h")
    if not turn.ok:
        sys.exit(f"{turn.outcome}: {turn.error}\nSee `subagent diff {run.handle}`.")
    print(turn.text, *run.apply(), sep="\n")
    run.remove()
