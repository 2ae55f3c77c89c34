from support.model import bash, hold
from support.world import until


def test_a_person_attaches_from_outside_tmux_and_types(world, inproc):
    handle = world.idle()
    terminal = world.terminal("subagent", "attach", handle)
    terminal.shows("re: first")
    terminal.enter("typed by hand")
    world.reaches(handle, turns=2)
    assert world.out("wait", handle) == "re: typed by hand"
    terminal.enter("/new")
    terminal.shows("keeps its one conversation")
    terminal.enter("/reload")
    terminal.shows("Reloaded")
    assert world.out("send", handle, "--wait", "after reload") == "re: after reload"
    assert world.delivered(handle) == ["first", "after reload"]
    terminal.press("C-b", "d")
    terminal.shows("[exit 0]")
    assert "needs a terminal" in inproc.run("attach", handle, status=2).stderr


def test_from_inside_tmux_it_switches_and_returns_when_the_child_ends(world):
    handle = world.idle()
    terminal = world.terminal("tmux", "new", "-s", "mine", "env", f"SUBAGENT_HOME={world.state}", "sh")
    until(lambda: world.tmux("list-clients"))
    terminal.enter(f"subagent attach {handle}")
    terminal.shows("re: first")
    assert world.tmux("list-clients", "-F", "#{client_session}") == f"pi-subagent-{handle}"
    world.run("stop", handle)
    assert world.tmux("list-clients", "-F", "#{client_session}") == "mine"


def test_a_visitor_from_outside_is_not_dropped_into_another_child(world):
    world.write(world.home / ".tmux.conf", "set -g detach-on-destroy off\n")
    handle = world.idle()
    world.tmux("new", "-d", "-s", "other", "cat")
    terminal = world.terminal("tmux", "attach", "-t", f"pi-subagent-{handle}")
    terminal.shows("re: first")
    world.run("stop", handle)
    terminal.shows("[exit 0]")


def test_a_model_chosen_in_the_pane_stays_until_resume_names_another(world, model):
    handle = world.idle("first", "--model", "scripted/one")
    world.pane(handle).press("C-p")  # The next model.
    world.reaches(handle, model="scripted/two")
    for options, expected in (([], "two"), (["--model", "scripted/one"], "one"), ([], "one")):
        world.run("stop", handle)
        world.run("resume", handle, *options)
        world.run("send", handle, "--wait", "more")
        assert model.requests[-1].body["model"] == expected


def test_escape_ends_only_the_open_turn(world, model):
    model.script("task", bash("touch started; sleep 600"))
    handle = world.spawn("task")
    until((world.project / "started").exists)
    world.run("send", handle, "steer")
    world.run("send", handle, "--follow-up", "later")
    world.pane(handle).press("Escape")
    result = world.run("wait", handle, status=1)
    assert (result.stdout, "turn 1 ended as aborted" in result.stderr) == ("re: later\n", True)
    assert world.delivered(handle) == ["task", "steer", "later"]


def test_a_pi_that_quit_wakes_for_a_message_a_key_or_a_visitor_and_quitting_aborts_a_turn(world, model):
    handle = world.idle()
    pane = world.pane(handle)

    def quit_pi():
        pane.shows("re: first")
        pane.enter("/quit")
        pane.shows("is asleep")
        assert world.status(handle).items() >= {"state": "idle", "asleep": True}.items()

    quit_pi()
    world.run("send", handle, "--wait", "second")
    assert model.requests[-1].prompts == ["first", "second"]
    quit_pi()
    pane.press("x")
    quit_pi()
    world.terminal("tmux", "attach", "-t", f"pi-subagent-{handle}").shows("re: second")
    assert len(model.requests) == 2

    reply = model.hold("third")
    world.run("send", handle, "third")
    reply.wait()
    pane.enter("/quit")
    assert "interrupted in its pane" in world.json("wait", handle, status=1)["error"]


def type_during_a_tool(world, handle, text):
    (world.project / "started").unlink(missing_ok=True)
    world.model.script(f"before {text}", bash("touch started; until test -e go; do sleep 0.05; done"))
    world.run("send", handle, f"before {text}")
    until((world.project / "started").exists)
    world.pane(handle).enter(text)
    world.reaches(handle, pending=1)


def test_a_steer_typed_during_a_tool_arrives_once_whatever_ends_meanwhile(world, inproc, model):
    handle = inproc.stored()
    for ends in ("run", "pi", "worker", "tool"):
        type_during_a_tool(world, handle, text := f"steer {ends}")
        if ends == "tool":
            world.write("go", "")
        elif ends == "run":
            world.run("stop", handle)
        else:
            getattr(world, ends)(handle).kill()
        if ends == "worker":
            world.reaches(handle, state="interrupted")
        world.run("resume", handle)
        assert world.out("wait", handle, status=None).endswith(f"re: {text}")
        assert model.requests[-1].prompts.count(text) == 1
        assert f"typed> {text}" in inproc.out("logs", handle)


def test_a_typed_steer_is_cancelled_with_its_text_or_taken_back(world, inproc):
    type_during_a_tool(world, handle := inproc.stored(), "typed steer")
    world.run("abort", handle)
    assert 'a person had typed "typed steer"' in world.run("wait", handle, status=1).stderr
    type_during_a_tool(world, handle, "second thought")
    world.pane(handle).press("M-Up")
    world.reaches(handle, pending=0)
    world.write("go", "")
    assert world.out("wait", handle) == "re: before second thought"


def test_what_is_typed_during_a_compaction_outlasts_a_kill(world, model):
    world.pi_settings(compaction={"keepRecentTokens": 1})
    handle, summary, usual = world.idle(), hold(), model.default
    model.default = lambda request: usual(request) if request.tools else summary
    world.pane(handle).enter("/compact")
    summary.wait()
    world.pane(handle).enter("typed meanwhile")
    world.reaches(handle, pending=1)
    world.pi(handle).kill()
    assert world.out("wait", handle) == "re: typed meanwhile"
