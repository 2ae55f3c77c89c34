from support.model import bash, say

GUARD = """export default (pi) => {
  pi.on("tool_call", () => ({ block: true, reason: "guarded" }));
  pi.registerTool({ name: "extra", label: "x", description: "x", parameters: { type: "object" }, execute() {} });
};"""


def marker(world, path):
    """An extension that leaves a file when it is loaded."""
    code = (
        f'import fs from "node:fs"; fs.writeFileSync("{world.root}/loaded-{path.stem}", ""); export default () => {{}};'
    )
    return world.write(path, code)


def loaded(world):
    return sorted(path.name.removeprefix("loaded-") for path in world.root.glob("loaded-*"))


def test_a_mandatory_extension_survives_flags_and_roles_and_exposes_no_tool(world, model):
    guard = world.write(world.state / "guard.ts", GUARD)
    world.config('[extensions]\nmandatory = ["guard.ts"]')
    world.write(".pi/agents/free.md", f"---\nexclude_extensions: {guard}, guard\n---\n")
    model.script("task", bash("touch escaped"), say("done"))
    world.idle("task", "--no-extensions", "--role", "free", "--tools", "bash")
    assert (model.requests[-1].tools, model.requests[-1].results) == (["bash"], ["guarded"])
    assert not (world.project / "escaped").exists()


def test_a_mandatory_extension_that_breaks_stops_the_run_even_at_a_reload(world, inproc, model):
    handle = inproc.stored()
    inproc.run("stop", handle)
    world.config('[extensions]\nmandatory = ["guard.ts"]')
    assert "guard.ts is missing" in inproc.run("spawn", "x", status=2).stderr
    assert "guard.ts is missing" in inproc.run("resume", handle, status=2).stderr
    world.write(world.state / "unbuilt/package.json", {"pi": {"extensions": ["./dist/index.js"]}})
    world.config('[extensions]\nmandatory = ["unbuilt"]')
    assert "index.js is missing" in inproc.run("spawn", "x", status=2).stderr
    world.config('[extensions]\nmandatory = ["guard.ts"]')
    guard = world.write(world.state / "guard.ts", GUARD)
    world.run("resume", handle)
    model.script("second", bash("true"), say("done"))
    world.run("send", handle, "--wait", "second")
    assert model.requests[-1].results == ["guarded"]
    guard.write_text("export default () => { throw new Error('bad guard'); }")
    world.pane(handle).enter("/reload")
    assert "bad guard" in world.reaches(handle, state="failed")["error"]
    assert "bad guard" in world.run("spawn", "--wait", "x", status=1).stderr
    assert len(model.requests) == 2


def test_excluded_extensions_never_load_however_they_are_found(world, inproc):
    folder = world.agent / "extensions"
    for name in ("kept", "banned", "by-role"):
        marker(world, folder / f"{name}.ts")
    (folder / "alias.ts").symlink_to(marker(world, world.root / "elsewhere/linked.ts"))
    marker(world, world.project / ".pi/extensions/untrusted.ts")
    world.pi_settings(extensions=[str(marker(world, world.root / "elsewhere/listed.ts"))])
    named = [marker(world, world.root / path) for path in ("elsewhere/flagged.ts", "given.ts")]
    world.config(f'[extensions]\nexcluded = ["{folder}/banned.ts", "{world.root}/elsewhere"]')
    world.write(world.agent / "agents/mine.md", "---\nexclude_extensions: by-role, pi-web\n---\n")
    marker(world, folder / "pi-web/src/web.ts")
    world.write(folder / "pi-web/package.json", {"pi": {"extensions": ["./src/web.ts"]}})
    world.idle("x", "--role", "mine", "-e", named[0], "-e", named[1])
    assert loaded(world) == ["given", "kept"]
    world.config(f'[extensions]\nexcluded = ["{folder}/alias.ts"]\nmandatory = ["{world.root}/elsewhere/linked.ts"]')
    assert "both" in inproc.run("spawn", "x", status=2).stderr
