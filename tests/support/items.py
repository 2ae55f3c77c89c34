"""A repository with awkward file names, for `for_each`."""

import pytest

AWKWARD = ["src/[id].py", "src/a b;$(touch pwned).py", "src/deep/é.py", "top.py"]


@pytest.fixture(autouse=True)
def repository(world):
    files = dict.fromkeys([*AWKWARD, "src/i.txt", "src/top.py.txt"], "old\n")
    world.repository(files | {".gitignore": "*.log\nbuild/\n", "lock": "1\n"})
    world.git("config", "user.name", "The User")
    world.git("config", "user.email", "user@localhost")
    world.env["SUBAGENT_SESSION"] = "night"
    world.config('sleep_after = "0.1s"\n[limits]\nparallel = 2')
