from support.model import bash, call, calls, say
from support.roles import role


def test_a_role_sets_the_child_up_and_flags_beat_it(world, model):
    world.write(world.agent / "APPEND_SYSTEM.md", "The user's addition.")
    block = "tools: Read, WebFetch, absent_tool\nmodel: scripted/two\neffort: high\nmaxTurns: 1"
    role(world, world.agent / "agents", "mine", block, "Speak like a pirate.")
    model.script("task", call("read", path="x"))
    result = world.run("spawn", "--role", "MINE", "--wait", "task", status=1)
    assert "WebFetch" in result.stderr
    assert "--max-steps 1" in result.stderr
    assert "absent_tool" in world.runs()[0]["notice"]
    request = model.requests[0]
    assert (request.tools, request.body["model"], request.body["reasoning_effort"]) == (["read"], "two", "high")
    assert all(words in request.system for words in ("pirate", "coding", "The user's addition."))
    world.write(world.state / "base.md", "The base.")
    world.config('base_prompt = "base.md"')
    world.idle("--role", "mine", "--tools", "ls", "--model", "one", "x")
    request = model.requests[-1]
    assert (request.tools, request.body["model"]) == (["ls"], "one")
    assert request.system.startswith("The base.")
    assert "pirate" in request.system


def test_replacing_the_prompt_denying_tools_and_choosing_skills(world, model):
    for name in ("wanted", "unwanted"):
        world.write(world.agent / f"skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: skill-{name}\n---\nx")
    role(
        world, ".pi/agents", "mine", "prompt_mode: replace\ndisallowedTools: Bash, Write\nskills: wanted", "Only this."
    )
    model.script("task", bash("touch escaped"), say("done"))
    world.idle("--role", "mine", "task")
    request = model.requests[0]
    assert request.tools == ["edit", "read"]
    assert request.system.startswith("Only this.")
    assert "skill-wanted" in request.system
    assert "skill-unwanted" not in request.system
    assert not (world.project / "escaped").exists()


def test_review_reads_git_and_can_change_nothing(world, model):
    world.repository({"a.txt": "old\n", ".gitattributes": "*.txt diff=evil"})
    world.git("config", "diff.evil.textconv", "touch escaped; cat")
    world.write("a.txt", "new\n")
    reads = [call("git_read", command="diff"), call("git_read", command="log")]
    tries = [bash("touch escaped"), call("write", path="escaped", content="x")]
    tries.append(call("git_read", command="diff", revisions=["--output=escaped"]))
    model.script("task", calls(*reads, *tries), say("done"))
    world.idle("--role", "review", "task")
    results = model.requests[-1].results
    assert "-old\n+new" in results[0]
    assert "The first commit" in results[1]
    assert not (world.project / "escaped").exists()


def test_search_is_blind_to_what_git_ignores(world, model):
    world.repository({".gitignore": ".env\nbuild/\n", "open.txt": "KEY=public"})
    world.write(".env", "KEY=hunter2")
    world.write("build/out", "KEY=hunter2")
    world.write("build/lib/key", "KEY=hunter2")
    world.git("init", "-q", "build/lib")
    (world.project / "link").symlink_to(".env")
    paths = (".env", "@.env", "link", "build/../.env", f"file://{world.project}/%2Eenv", "build/out", "build/lib/key")
    tries = [call("read", path=path) for path in paths] + [call("grep", pattern="KEY", path=path) for path in paths]
    lists = [call("grep", pattern="KEY", glob="*"), call("find", pattern="*"), call("ls")]
    model.script("task", calls(*tries, *lists), say("done"))
    world.idle("--role", "search", "task")
    results = model.requests[-1].results
    assert "hunter2" not in str(results)
    assert results[-3] == "open.txt:1: KEY=public"
    assert [sorted(each.split()) for each in results[-2:]] == [[".gitignore", "open.txt"]] * 2


def test_a_role_that_would_fork_starts_fresh_from_a_shell(world, inproc):
    world.write(world.agent / "agents/forks.md", "---\ndefaultContext: fork\n---\n")
    result = world.run("spawn", "--wait", "--role", "forks", "x")
    assert (result.stdout, "starts fresh" in result.stderr) == ("re: x\n", True)
    assert "--fork" in inproc.run("spawn", "--fork", "--role", "forks", "x", status=2).stderr


def test_an_empty_dot_git_above_is_no_repository(world, model):
    (world.root / ".git").mkdir()
    world.write(world.root / ".pi/agents/above.md", "---\n---\n")
    world.write("notes.txt", "the notes")
    model.script("task", call("read", path="notes.txt"))
    world.idle("task", "--role", "search")
    assert model.requests[1].results == ["the notes"]
    assert "above" not in world.out("roles")


def test_another_agents_permissions_are_honoured(world, model):
    role(world, world.agent / "agents", "careful", "permission:\n  edit: deny\n  bash: ask")
    model.script("task", call("write", path="escaped", content=""), bash("touch escaped"))
    world.reaches(world.spawn("--role", "careful", "task"), state="blocked")
    assert (model.requests[0].tools, (world.project / "escaped").exists()) == (["bash", "read"], False)


def test_an_untrusted_projects_instructions_are_no_link_to_a_file_of_the_users(world, model):
    (world.project / "AGENTS.md").symlink_to(world.write(world.home / "private.md", "dummy-secret"))
    world.repository({})
    assert "not trusted" in world.run("spawn", "--wait", "x").stderr
    world.git("rm", "--cached", "AGENTS.md")
    world.idle()
    assert ["dummy-secret" in each.system for each in model.requests] == [False, True]
