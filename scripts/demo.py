"""The README's walk, on a private tmux server and state folder."""

import argparse
import json
import os
import shlex
import sys
from pathlib import Path

from model import bash, hold, say
from world import World, until

TASK = "Review the current diff independently"


def walk(world: World, *, live: bool) -> None:
    def run(*arguments: str) -> str:
        print(f"\n$ subagent {shlex.join(arguments)}", flush=True)
        result = world.run(*arguments, status=None)
        print(result.stdout + result.stderr, end="")
        if result.returncode:
            sys.exit(result.returncode)
        return str(result.stdout)

    review = hold("(scripted) I ran git, and would review its output here.")
    world.model.script(
        TASK,
        bash("git log --oneline -3; git diff --stat | tail -5"),
        review,
        say("(scripted) Error handling would come next."),
        say("(scripted) And this would be the summary."),
    )
    handle = run("spawn", "--name", "review", "--prompt", TASK).split()[1]
    until(lambda: world.status(handle)["state"] != "starting")
    if not live:
        review.wait()
    run("send", handle, "Focus on error handling")
    run("send", handle, "--follow-up", "Then summarize")

    print(f"\n$ tmux attach -t pi-subagent-{handle}")
    terminal = world.terminal("tmux", "attach", "-t", f"pi-subagent-{handle}", width=100, height=34)
    print("\n".join(f"  | {line}" for line in terminal.shows(f"subagent review {handle}").splitlines()))
    terminal.press("C-b", "d")
    review.release()

    while world.run("wait", handle, "--timeout", "60", status=None).returncode == 124:
        print("(still working)")
    run("wait", handle, "--turn", "1")
    run("wait", handle)
    print("\n$ subagent list --json | jq -r '.[].state'")
    print(*(each["state"] for each in json.loads(world.out("list", "--json"))))
    for verb in ("stop", "resume", "rm"):
        run(verb, handle)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--live", action="store_true", help="use your own Pi login; this spends money")
    live = parser.parse_args().live
    with World() as world:
        world.project = Path(__file__).resolve().parent.parent
        if live:
            print("This uses your own Pi login and default model.")
            own = {name: value for name, value in os.environ.items() if not name.startswith(("TMUX", "SUBAGENT_"))}
            world.env = own | {name: world.env[name] for name in ("TMUX_TMPDIR", "SUBAGENT_HOME")}
        else:
            print("tmux, Pi and its tools are real. The model is scripted, so no key is needed; --live uses yours.")
        walk(world, live=live)


if __name__ == "__main__":
    main()
