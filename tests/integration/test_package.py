import json
import re
import subprocess
import sys
import tomllib
import zipfile

from support.paths import ROOT

from subagent_cli.cli.app import _COMMANDS

INNER_WORDS = re.compile(r"(?i)\b(workers?|holder|journal|packed)\b")


def test_the_wheel_carries_the_typescript_and_the_skill(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, ROOT], check=True)
    names = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    sources = {str(path.relative_to(ROOT)) for path in (ROOT / "subagent_cli").rglob("*.ts")}
    assert sources
    assert names >= sources | {"subagent_cli/skill/SKILL.md", "subagent_cli/py.typed"}


def test_every_command_has_help_with_an_example_and_is_documented(world, inproc):
    assert re.fullmatch(r"subagent \d+\.\d+\.\d+", world.out("--version"))
    daily, _, others = inproc.out("--help").partition("Options:")[0].partition("Other commands:")
    commands = [*re.findall(r"(?m)^  (\w+)  ", daily), *re.findall(r"(?m)(?:\w  +|, )(\w+)(?=,|$)", others)]
    assert commands[:2] == ["batch", "report"]
    assert sorted(commands) == sorted(_COMMANDS)
    assert inproc.run(status=2).stderr == inproc.run("help").stdout
    assert inproc.out("help", "ls") == inproc.out("ls", "--help")
    for command in commands:
        text = inproc.out(command, "--help")
        assert f"subagent {command}" in text.partition("Example")[2]
        assert "--session" in text
        assert not INNER_WORDS.search(text)
        assert f"`{command}" in (ROOT / "docs/commands.md").read_text()


def test_the_first_screen_of_spawns_help_has_what_most_people_need(inproc):
    first_screen = "\n".join(inproc.out("spawn", "--help").splitlines()[:24])
    for flag in ("--wait", "--name", "--role", "--model", "--file", "--worktree", "--check"):
        assert flag in first_screen.partition("Most used:")[2]


def test_the_packages_have_the_version_at_the_top_of_the_changelog():
    [version, *_] = re.findall(r"(?m)^## \[(.*?)\]", (ROOT / "CHANGELOG.md").read_text())
    assert tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"] == version
    assert json.loads((ROOT / "package.json").read_text())["version"] == version


def test_the_manual_is_short_its_links_lead_somewhere_and_its_guides_use_a_users_words():
    pages = {path: path.read_text() for path in (ROOT / "README.md", *(ROOT / "docs").rglob("*.md"))}
    assert sum(len(text.split()) for text in pages.values()) <= 20_000
    for path, text in pages.items():
        if path.name == "README.md" or path.parent.name == "guides":
            assert not INNER_WORDS.search(text), path
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
            page = (path.parent / (target or path.name)).resolve()
            assert page.exists(), (path, target)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", pages[page])
                assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], path
