import os
import subprocess

from subagent_cli.system.processes import has_ended, is_same_session


def test_a_session_id_that_another_has_taken_since_is_left_alone():
    assert is_same_session(100, None, 100.5, has_leader=True)
    assert is_same_session(100, 200, 150, has_leader=False)
    assert not is_same_session(100, None, 150, has_leader=True)
    assert not is_same_session(100, 200, 300, has_leader=False)
    assert not is_same_session(100, None, 90_000, has_leader=False)


def test_a_process_has_ended_before_it_is_reaped():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        assert not has_ended(process.pid)
        process.kill()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        assert has_ended(process.pid)
    assert has_ended(process.pid)
