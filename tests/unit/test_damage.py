from subagent_cli.system.processes import is_same_session


def test_a_session_id_that_another_has_taken_since_is_left_alone():
    assert is_same_session(100, None, 100.5, has_leader=True)
    assert is_same_session(100, 200, 150, has_leader=False)
    assert not is_same_session(100, None, 150, has_leader=True)
    assert not is_same_session(100, 200, 300, has_leader=False)
    assert not is_same_session(100, None, 90_000, has_leader=False)
