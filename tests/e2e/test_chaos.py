"""The quickest game of `scripts/chaos`. The others take too long for each run of the tests."""

import os
import subprocess
import sys

from support.paths import ROOT


def chaos(*arguments):
    command = [sys.executable, "-m", "chaos", "--seed", "1", *arguments]
    path = f"{ROOT}/scripts/lib:{ROOT}/tests"
    return subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)


def test_a_short_round_loses_nothing():
    result = chaos("--only", "messages", "--kills", "6", "--rate", "3")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "messages: 6 kills" in result.stdout


def test_its_judge_notices_a_lost_message():
    result = chaos("--kills", "2", "--break-delivery", "lose")
    assert (result.returncode, "0 times" in result.stdout) == (1, True), result.stdout + result.stderr
