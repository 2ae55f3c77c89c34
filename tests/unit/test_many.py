import threading

import pytest

from subagent_cli.api.run import each_at_once
from subagent_cli.core.errors import RunError


def test_a_run_that_is_stuck_or_fails_holds_back_no_other():
    last_is_done, failed = threading.Event(), []

    def act(run):
        if run == "fails":
            raise RunError("no")
        return last_is_done.wait(60) if run == "stuck" else last_is_done.set()

    results = each_at_once(["stuck", "fails", "last"], act, lambda run, _: failed.append(run))
    assert (results, failed) == ({"stuck": True, "last": None}, ["fails"])
    with pytest.raises(RunError):
        each_at_once(["fails", "last"], act, None)
