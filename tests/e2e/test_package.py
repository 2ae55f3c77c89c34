import re
import subprocess
import sys

import pytest

pytestmark = pytest.mark.installed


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
