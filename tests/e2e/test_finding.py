import re

from support.model import bash, say
from support.world import until


def test_list_shows_what_each_run_is_about_and_finds_it(world, inproc, model):
    world.project = world.home / "a/rather/long/way/down/to/the/shop"
    world.project.mkdir(parents=True)
    world.repository({"src/a": "", "src/b": "", "c": ""})
    model.script("Find", bash("echo x | tee src/a src/b c"), say("It is in the Ledger."))
    found = world.idle("\n Find the\nrounding #(touch ran); bug " + "and so on " * 30 + "LATE", "--worktree")
    failed = world.spawn("Doomed", "--tools", "nothing", "--session", "night", "--cwd", str(world.home))
    busy, _ = world.busy("Keep going", "--name", "runner", "--cwd", "src")
    world.reaches(failed, state="failed")
    assert world.status(found)["task"].startswith("Find the rounding #(touch ran); bug and")

    def window(handle):
        return world.tmux("display", "-p", "-t", f"=pi-subagent-{handle}:", "#{window_name}")

    assert (window(found), window(busy)) == ("Find the rounding touch ran bu", "runner")
    world.run("rename", busy, "--", "-a;#{b}")
    until(lambda: window(busy) == "-a b")

    header, *rows, total, _ = world.terminal(world.command, "ls", width=80).shows("[exit 0]").splitlines()
    assert header.split() == ["HANDLE", "TASK", "STATE", "AGE", "FOLDER", "SESSION", "COST"]
    assert [row[:6] for row in rows] == [failed, busy, found]
    assert re.search(r"Doomed +failed +\d+\w +~ +night +\$0.00$", rows[0])
    assert re.search(r"Find the rounding.* …\S*the/shop +shell +\$0.02$", rows[2])
    assert total == "3 runs: 1 needs you, 1 working, 1 done · $0.02 in total"

    def listed(*flags, **options):
        return [run["handle"] for run in world.json("list", *flags, **options)]

    assert [listed("--grep", text) for text in ("ledger", "late", "#{B}", "nowhere")] == [[found], [found], [busy], []]
    assert listed("--here", cwd=world.project / "src") == [found, busy]

    def changed(*paths, **options):
        return re.findall(r"(?m)^\+\+\+ b/(.*)", world.out("diff", found, *paths, **options))

    assert changed("a", "../c", cwd=world.project / "src") == changed("c", "*/a", cwd=world.home) == ["c", "src/a"]
    assert changed(".") == ["c", "src/a", "src/b"]
    assert "changed nothing in d" in inproc.run("diff", found, "d").stderr
    assert "outside the repository" in inproc.run("diff", found, "..", status=2).stderr


def test_a_person_may_shorten_a_handle_and_use_another_sessions_name(world, inproc):
    one, two = (inproc.unstarted(f"task {each}", "--name", "twin", "--session", each) for each in "ab")
    only = inproc.unstarted("task", "--name", "it's $(mine)", "--session", "a")
    inproc.run("stop", one, two, only)

    def at_a_terminal(*arguments, **env):
        return world.terminal(world.command, *arguments, env=env).shows("[exit ")

    assert inproc.json("status", only[:5])["handle"] == only
    inproc.run("status", only[:3], status=2)
    inproc.run("status", only[:5], env={"AI_AGENT": "pi"}, status=2)
    assert "whole handle" in inproc.run("rm", only[:5], status=2).stderr
    inproc.run("rename", one, only[:5])
    assert inproc.json("status", only[:5], "--session", "a")["handle"] == one
    inproc.run("status", only[:5], status=2)
    inproc.run("rename", one, "twin")

    assert f"handle: {only}" in at_a_terminal("status", "it's $(mine)")
    choices = at_a_terminal("wait", "twin")
    assert all(re.search(rf"{h} +\S+/project +task {s}", choices) for h, s in ((one, "a"), (two, "b")))
    for verb, env in (("rm", {}), ("status", {"AI_AGENT": "pi"}), ("status", {"SUBAGENT_SESSION": "b"})):
        assert "[exit 2]" in at_a_terminal(verb, "it's $(mine)", **env)
    assert len(world.runs()) == 3

    script = world.out(env={"_SUBAGENT_COMPLETE": "source_bash"})
    shell = world.terminal("bash", "--rcfile", world.write("rc", f"{script}\nPS1='ready '"))
    shell.shows("ready")
    for typed, completed in (
        ("spawn --role expl", "explore"),
        ("list --state bloc", "blocked"),
        ("list --session a --grep x --outcome chec", "check_failed"),
        ("status it", r"status it\'s\ \$\(mine\)"),
        ('status "it', r'''status "it's \$(mine)"'''),
    ):
        shell.press("C-u", f"subagent {typed}", "Tab")
        shell.shows(completed)
    shell.press("Enter")
    shell.shows(f"handle: {only}")
    words = {"_SUBAGENT_COMPLETE": "complete_bash", "COMP_WORDS": "subagent list --session ", "COMP_CWORD": "3"}
    assert world.out(env=words).split() == ["a", "b"]
