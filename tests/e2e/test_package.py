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


def test_every_command_has_help_with_an_example_and_is_documented(world):
    assert re.fullmatch(r"subagent \d+\.\d+\.\d+", world.out("--version"))
    commands = re.findall(r"(?m)^  (\w+)  ", world.out("--help").partition("Commands:")[2])
    assert "spawn" in commands
    assert world.run(status=2).stderr == world.run("help").stdout
    assert world.out("help", "ls") == world.out("ls", "--help")
    for command in commands:
        text = world.out(command, "--help")
        assert f"subagent {command}" in text.partition("Example")[2]
        assert "--session" in text
        assert f"`{command}" in (ROOT / "docs/commands.md").read_text()


def test_quick_commands_and_the_worker_load_no_heavy_library(world):
    handle = world.idle()
    heavy = {"pydantic", "rich", "libtmux", "filelock", "asyncio", "psutil"}
    for arguments in (["status", handle], ["list"], ["send", handle, "x"], ["wait", handle]):
        log = world.run(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        imported = set(re.findall(r"\| +(\w+)", log))
        assert "typer" in imported
        assert not imported & heavy
    code = "import sys, subagent_cli.runtime.worker.worker; print(*sys.modules)"
    assert not set(subprocess.check_output([sys.executable, "-c", code], text=True).split()) & (heavy | {"typer"})
