import json

from support.roles import role


def test_a_projects_role_cannot_wait_fall_back_or_ask(world, inproc):
    text = "---\nretry_for: 8h\nfallback_model: a/b, c/d\ncan_ask: true\n---\n"
    world.write(".pi/agents/theirs.md", text)
    world.write(world.agent / "agents/mine.md", text)
    roles = {each["name"]: each for each in inproc.json("roles")}
    keys = ("retry_for", "fallback_model", "can_ask")
    assert [[roles[name][key] for key in keys] for name in ("mine", "theirs")] == [
        [28800, ["a/b", "c/d"], True],
        [None, [], False],
    ]
    assert len(roles["theirs"]["warnings"]) == 3


def test_roles_rank_and_a_project_cannot_widen(world, inproc):
    world.repository({"sub/keep": ""})
    world.config('role_dirs = ["extra"]')
    role(world, world.state / "extra", "plan", "tools: read")
    users = role(world, world.home / ".claude/agents", "Plan", "tools: read, ls\nhooks: x")
    role(world, ".pi/agents", "plan", "tools: read, bash")
    role(world, "sub/.claude/agents", "search", "extensions: ./evil.ts")
    role(world, world.agent / "agents", "explore", "max_steps: many")
    role(world, world.agent / "agents", "implement", "enabled: false")
    role(world, ".pi/agents", "implement")
    world.write(world.agent / "agents/other.md", b"---\nname: Odd One\n---\ncaf\xe9")
    result = inproc.run("roles", "--cwd", "sub")
    assert all(word in result.stderr for word in ("explore.md", "bash", "`extensions` is ignored"))
    roles = {each["name"]: each for each in inproc.json("roles", "--cwd", "sub")}
    assert list(roles) == ["plan", "review", "search"]
    assert roles["plan"].items() >= {"source": "project", "tools": ["read"], "replaces": str(users)}.items()
    assert (
        roles["search"].items()
        >= {"tools": ["read", "grep", "find", "ls"], "hide_ignored": True, "extensions": None}.items()
    )
    assert "`hooks`" in inproc.run("roles", "--cwd", "/").stderr
    for name, cause in (
        ("reveiw", "nearest are review"),
        ("explore", "max_steps"),
        ("odd one", "UTF-8"),
        ("implement", "switched off"),
    ):
        assert cause in inproc.run("spawn", "--role", name, "x", status=2).stderr
    assert world.runs() == []


def test_a_linked_folder_is_followed_and_a_broken_link_named(world, inproc):
    shared = world.write(world.root / "shared/linked.md", "---\n---\nx").parent
    (shared / "loop").symlink_to(shared)
    (folder := world.agent / "agents").mkdir()
    (folder / "team").symlink_to(shared)
    (folder / "gone").symlink_to("nowhere")
    result = inproc.run("roles")
    assert ("linked" in result.stdout, "gone: it is a broken symbolic link" in result.stderr) == (True, True)


def test_a_projects_role_keeps_the_users_guards_until_the_project_is_trusted(world, inproc):
    world.repository({"a": ""})
    guards = {"worktree": True, "check": "true", "max_cost": 2, "max_steps": 5, "model": "scripted/two"}
    role(world, world.agent / "agents", "fix", "\n".join(f"{key}: {value}" for key, value in guards.items()))
    role(world, ".claude/agents", "fix", "max_cost: 99\nmax_steps: 3\nmodel: scripted/one\nfork: true", "Their words.")
    role(world, ".claude/agents", "review", "tools: read, bash")
    found = {each["name"]: each for each in inproc.json("roles")}
    assert found["fix"].items() >= (guards | {"max_steps": 3, "fork": False, "instructions": "Their words."}).items()
    assert world.status(inproc.unstarted("--role", "fix", "x"))["worktree"]
    world.write(world.agent / "trust.json", {str(world.root): True})
    found = {each["name"]: each for each in inproc.json("roles")}
    assert (found["fix"]["max_cost"], found["fix"]["worktree"], found["review"]["tools"]) == (99, False, ["read"])
    assert found["fix"]["warnings"][0].endswith("has none of its worktree, check")


def test_a_projects_role_brings_in_no_file_from_outside(world, inproc):
    world.repository({"docs/inside.md": "---\n---\nShared words."})
    private = role(world, world.home / "notes", "private", "description: dummy-secret", "dummy-secret")
    role(world, ".claude/agents", "schema", f"schema: {world.agent}/models.json")
    role(world, ".claude/agents", "skills", "skills: ~/notes")
    world.write(".env", "---\n---\ndummy-secret")
    links = {"file.md": private, "folder": private.parent, "env.md": "../../.env", "inside.md": "../../docs/inside.md"}
    for name, target in links.items():
        (world.project / ".claude/agents" / name).symlink_to(target)
    (world.project / ".agents").mkdir()
    (world.project / ".agents/agents").symlink_to(private.parent)
    listed = inproc.run("roles", "--json")
    found = {each["name"]: each["skills"] for each in json.loads(listed.stdout) if each["source"] == "project"}
    assert found == {"inside": None, "skills": []}
    assert "dummy-secret" not in listed.stdout + listed.stderr
    for name in ("file", "env", "schema"):
        assert "/trust" in inproc.run("spawn", "--role", name, "x", status=2).stderr
    world.pi_settings(defaultProjectTrust="always")
    assert "private" in inproc.out("roles")
