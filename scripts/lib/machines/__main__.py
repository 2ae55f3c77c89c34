"""Runs the SSH and Slurm recipes of docs/guides/machines.md, interrupts them, and judges them at the model and in git.

Run it as root. On Debian it needs openssh-server, slurmctld, slurmd, slurm-client, munge and iproute2, but no service.
"""

import argparse
import shutil
import socket
import sys

from support.world import World

from .checks import Checks
from .shards import Shards
from .ssh import Remote

PARTS: dict[str, type[Remote | Shards]] = {"ssh": Remote, "slurm": Shards}


def main() -> int:
    parser = argparse.ArgumentParser("scripts/machines", description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument(
        "--break-recipes",
        action="store_true",
        help="show that the checks can fail: send without keys, and lose a shard's state at each start",
    )
    options = parser.parse_args()
    parts = [options.only] if options.only else list(PARTS)
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        parser.error("there is a network besides loopback; start this through scripts/machines")
    if missing := [program for part in parts for program in PARTS[part].PROGRAMS if not shutil.which(program)]:
        parser.error(f"not installed: {', '.join(missing)}; --help names the packages")
    checks = Checks()
    for part in parts:
        with World() as world:
            world.write(world.home / ".gitconfig", "[user]\nname = test\nemail = test@localhost\n")
            PARTS[part](world, checks, is_broken=options.break_recipes).play()
    print(f"{checks.failed} of {checks.made} checks failed")
    return 1 if checks.failed else 0


if __name__ == "__main__":
    sys.exit(main())
