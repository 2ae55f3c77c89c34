import re

from parent import Parent


def extension_check(world, **options):
    return next(check for check in world.json("doctor", **options) if check["name"] == "extension")


def test_setup_is_repeatable_and_can_be_undone(world):
    env = {"PI_CODING_AGENT_DIR": str(world.agent)} | {"HOME": str(world.root / "elsewhere")}
    settings = (world.agent / "settings.json").read_bytes()
    assert extension_check(world, env=env)["fix"] == "run `subagent setup`"
    for _ in range(2):
        assert world.out("setup", env=env) == f"installed {world.agent}/extensions/subagent-cli"
    assert extension_check(world, env=env)["ok"]
    for _ in range(2):
        world.run("setup", "--remove", env=env)
    assert list((world.agent / "extensions").iterdir()) == []
    assert (world.agent / "settings.json").read_bytes() == settings


def test_the_extension_finds_a_package_that_has_moved(world):
    world.run("setup")
    (world.root / "parent.jsonl").touch()
    loader = world.agent / "extensions/subagent-cli/index.ts"
    loader.write_text(re.sub('let extension = ".*"', 'let extension = "/gone.ts"', loader.read_text()))
    assert "re: marker" in Parent(world).caught_up()
    assert "/gone.ts" not in loader.read_text()


def test_the_skill_alone_is_hidden_from_children_and_replaces_nobodys_file(world, model):
    world.run("setup", "--skill-dir", str(world.agent / "skills"))
    world.write(world.agent / "skills/other/SKILL.md", "---\nname: other\ndescription: Another.\n---\n")
    assert not (world.agent / "extensions").exists()
    world.idle()
    assert re.findall("<name>(.*)</name>", model.requests[0].system) == ["other"]
    mine = world.write("skills/subagent/SKILL.md", "mine")
    assert "not written by" in world.run("setup", "--skill-dir", "skills", status=2).stderr
    assert mine.read_text() == "mine"
