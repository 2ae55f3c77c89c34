import shutil
import subprocess
import sysconfig
import venv

import pytest

from support.paths import ROOT

RELEASE = "f8cf196"


class Installation:
    """A package of its own beside the tests' libraries. The world uses its command."""

    def __init__(self, world):
        venv.create(prefix := world.root / "venv", symlinks=True)
        site = next(prefix.glob("lib/*/site-packages"))
        # A folder on the path, unlike a site, brings no editable install along.
        world.write(site / "libraries.pth", sysconfig.get_path("purelib"))
        self.package = site / "subagent_cli"
        command = world.write(prefix / "bin/subagent", f'#!/bin/sh\nexec {prefix}/bin/python -P -m subagent_cli "$@"')
        command.chmod(0o700)
        world.command = str(command)

    def put_todays(self):
        shutil.rmtree(self.package, ignore_errors=True)
        shutil.copytree(ROOT / "subagent_cli", self.package)

    def put_todays_with(self, module, old, new):
        """Today's package, with one line changed."""
        self.put_todays()
        path = self.package / module
        assert path.read_text().count(old) == 1
        path.write_text(path.read_text().replace(old, new))

    def put_released(self):
        shutil.rmtree(self.package, ignore_errors=True)
        archive = subprocess.run(["git", "archive", RELEASE, "subagent_cli"], cwd=ROOT, capture_output=True)
        if archive.returncode:
            pytest.skip(f"this copy of the repository has no commit {RELEASE}")
        subprocess.run(["tar", "-x", "-C", self.package.parent], input=archive.stdout, check=True)
