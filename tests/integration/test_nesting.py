def test_a_child_neither_sees_nor_changes_what_it_did_not_spawn(world, inproc):
    other = inproc.stored("x", "--name", "other", "--idempotency-key", "k")
    inproc.run("stop", other)
    child, journal = {"SUBAGENT_RUN": inproc.stored()}, world.journal(other)
    verbs = ["status", "wait", "logs", "diff", "apply", "attach", "abort", "stop", "resume", "rm --force", "send x"]
    for verb, *rest in map(str.split, [*verbs, "rename x", "goal", "approve", "deny", "watch"]):
        assert "only the runs that it spawned" in inproc.run(verb, other, *rest, env=child, status=2).stderr
    for scope in (["--all-sessions"], ["--session", "shell"]):
        assert inproc.out("prune", *scope, "--older-than", "0s", "--force", env=child) == ""
        assert world.runs(*scope, env=child) == []
        watch = world.start("watch", "--json", *scope, env=child)
        assert watch.stdout.readline() == '{"event": "ready"}\n'
    assert other not in inproc.run("status", "other", "--session", "elsewhere", env=child, status=2).stderr
    world.run("watch", "--parent", env=child, status=2)
    assert inproc.json("status", child["SUBAGENT_RUN"], env=child)["state"] == "idle"
    assert world.journal(other) == journal
