import json
import time

from subagent_cli.core.permissions import scope_of
from subagent_cli.store.grants import grant, is_granted
from subagent_cli.store.paths import Home
from subagent_cli.store.settings import load_settings


def test_a_grant_holds_in_its_folder_until_it_expires_or_is_revoked(world, inproc):
    world.repository({"a": ""})
    (other := world.root / "other").mkdir()
    scope = scope_of("bash", {"command": "rm -rf data"}, None)

    def is_asked(*options, remember=False):
        run = Home(str(world.state)).find(inproc.unstarted("task", "--ask", "bash", *options))
        is_new = not is_granted(run.session, load_settings(run), scope)
        if remember:
            grant(run.session, load_settings(run), scope, "bash: rm -rf data")
        return is_new

    assert [is_asked("--worktree", remember=True), is_asked("--worktree")] == [True, False]
    assert [is_asked(remember=True), is_asked(), is_asked("--cwd", other)] == [True, False, True]
    in_own, in_copies = sorted(inproc.json("grants"), key=lambda each: each["only_in_worktrees"])
    assert (in_own["folder"], in_own["call"], in_copies["only_in_worktrees"]) == (
        str(world.project),
        "bash: rm -rf data",
        True,
    )
    assert f"worktrees of {world.project}" in inproc.out("grants")
    assert "no grant" in inproc.run("grants", "--revoke", "nonesuch", status=2).stderr
    assert inproc.out("grants", "--revoke", in_own["id"]) == f"{in_own['id']} revoked"
    [path] = world.state.glob("sessions/*/grants/*")
    world.write(path, json.loads(path.read_text()) | {"expires": time.time()})
    assert (inproc.json("grants"), is_asked("--worktree")) == ([], True)
