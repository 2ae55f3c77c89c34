"""The sandbox's rules for hosts and systems, and for telling its refusals from other errors."""

from ipaddress import ip_address

import pytest

from subagent_cli.sandbox.engine import NoSandboxError, find_engine
from subagent_cli.sandbox.hosts import allows, is_public, split_host
from subagent_cli.sandbox.refusals import reasons
from subagent_cli.system.caller import Caller


@pytest.mark.parametrize(
    ("rule", "allowed", "refused"),
    [
        ("Example.TEST.", ["example.test:1"], ["a.example.test:1", "example.test.evil.test:1"]),
        ("*.example.test", ["a.example.test:1", "a.b.example.test:1"], ["example.test:1", "badexample.test:1"]),
        ("a.test:443", ["a.test:443"], ["a.test:80"]),
        ("::1", ["[0::1]:80"], ["127.0.0.1:80"]),
    ],
)
def test_a_rule(rule, allowed, refused):
    found = [allows([rule], *split_host(each)) for each in (*allowed, *refused)]
    assert found == [True] * len(allowed) + [False] * len(refused)


def test_what_is_no_host():
    assert [each for each in ("", "*", "a*.b", "a b", "a/b", "u@a", "a:0", "a:70000", "[a]") if split_host(each)] == []


def test_no_spelling_of_a_private_address_is_public():
    private = ["127.0.0.2", "10.0.0.1", "169.254.1.1", "100.64.0.1", "0.0.0.0", "224.0.0.1", "::", "::1", "fe80::1"]
    private += ["fd00::1", "::ffff:10.0.0.1", "64:ff9b::7f00:1", "2002:a00:1::"]
    assert [each for each in (*private, "11.0.0.1") if is_public(ip_address(each))] == ["11.0.0.1"]


@pytest.mark.parametrize(
    ("output", "count"),
    [
        ("touch: cannot touch 'x': Read-only file system", 1),
        ("OSError: [Errno 101] Network is unreachable", 1),
        ("cat: /home/me/x: No such file or directory", 1),
        ("cat: /project/x: No such file or directory", 0),
        ("if (error == EBUSY || error == EROFS) retry();", 0),
    ],
)
def test_refusals(output, count):
    assert len(list(reasons(output, lambda path: path.startswith("/project")))) == count


@pytest.mark.parametrize(("platform", "words"), [("darwin", "this is macOS"), ("linux", "apt install bubblewrap")])
def test_no_sandbox_is_refused_by_name(monkeypatch, tmp_path, platform, words):
    monkeypatch.setattr("sys.platform", platform)
    with pytest.raises(NoSandboxError, match=words):
        find_engine(Caller(given_env={"PATH": str(tmp_path)}))
