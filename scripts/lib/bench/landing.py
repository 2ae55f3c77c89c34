"""Landing many small runs, against git alone."""

from support.shop import Shop
from support.world import World

from .measures import new_world, report, timed

RUNS = 1000
_PICK = 'for commit in $(git rev-list --reverse main..notes); do git cherry-pick "$commit"; done'


def finished_runs(world: World, count: int) -> Shop:
    """Each has written one file, and is packed, as a plan's item is. A shell stands in for its child."""
    shop = Shop(world, None)
    world.env["SUBAGENT_SESSION"] = "shop"
    for number in range(count):
        shop.child(f"echo {number} > note-{number}").pack()
    return shop


def cherry_picks(shop: Shop, count: int) -> float:
    shop.sh("git switch -qc notes")
    for number in range(count):
        shop.sh(f"echo {number} > note-{number}; git add -A; git commit -qm {number}")
    shop.sh("git switch -qc picked main")
    seconds = timed(shop.world, "sh", "-ec", _PICK)
    shop.sh("git switch -q main")
    return seconds


def landing() -> None:
    """They are checked in groups of the size that a plan uses."""
    with new_world() as world:
        shop = finished_runs(world, RUNS)
        floor = cherry_picks(shop, RUNS)
        ours = timed(world, world.command, "land", "--all", "--branch", "pr", "--check", "true", "--group", "20")
        assert shop.sh("git rev-parse pr^{tree}") == shop.sh("git rev-parse picked^{tree}")
    report("landing each of 1,000 one-file runs", ours / RUNS, floor / RUNS, 3)
