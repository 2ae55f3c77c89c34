import re
import subprocess
import sys
import zipfile

from support.paths import ROOT


def test_the_wheel_carries_the_typescript_and_the_skill(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, ROOT], check=True)
    names = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    sources = {str(path.relative_to(ROOT)) for path in (ROOT / "subagent_cli").rglob("*.ts")}
    assert sources
    assert names >= sources | {"subagent_cli/skill/SKILL.md", "subagent_cli/py.typed"}


def test_every_command_has_help_with_an_example_and_is_documented(world, inproc):
    assert re.fullmatch(r"subagent \d+\.\d+\.\d+", world.out("--version"))
    commands = re.findall(r"(?m)^  (\w+)  ", inproc.out("--help").partition("Commands:")[2])
    assert "spawn" in commands
    assert inproc.run(status=2).stderr == inproc.run("help").stdout
    assert inproc.out("help", "ls") == inproc.out("ls", "--help")
    for command in commands:
        text = inproc.out(command, "--help")
        assert f"subagent {command}" in text.partition("Example")[2]
        assert "--session" in text
        assert f"`{command}" in (ROOT / "docs/commands.md").read_text()
