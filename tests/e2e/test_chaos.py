import os
import subprocess
import sys

import pytest
from support.paths import ROOT
from support.world import ROOTS


def chaos(*arguments):
    command = [sys.executable, "-m", "chaos", "--seed", "1", *arguments]
    env = os.environ | {"PYTHONPATH": f"{ROOT}/scripts/lib:{ROOT}/tests", "SUBAGENT_TEST_ROOTS": ROOTS}
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_a_short_round_loses_nothing():
    result = chaos("--kills", "6", "--rate", "3", "--only", "messages")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "messages: 6 kills" in result.stdout


@pytest.mark.parametrize(("how", "finding"), [("double", "2 times"), ("lose", "0 times")])
def test_the_checks_notice_broken_delivery(how, finding):
    result = chaos("--kills", "0", "--break-delivery", how)
    assert result.returncode == 1
    assert finding in result.stdout, result.stdout + result.stderr


def test_the_checks_notice_a_request_past_the_budget_or_inside_a_pause():
    result = chaos("--kills", "0", "--break-limits")
    assert (result.returncode, "began a request" in result.stdout) == (1, True), result.stdout + result.stderr
