from support.model import call, calls, say


def test_edit_and_write_stay_inside_the_claim(world, model):
    outside = world.write("outside", "old")
    world.write("src/keep", "")
    (world.project / "src/link").symlink_to("../outside")
    (world.project / "src/up").symlink_to("..")
    (world.project / "src/dangling").symlink_to("../escaped")
    paths = [
        "outside",
        "src/../outside",
        "src/link",
        "src/up/outside",
        "src/dangling",
        "~/src/x",
        f"@{outside}",
        "src/ok",
    ]
    edit = call("edit", path="src/link", edits=[{"oldText": "old", "newText": "new"}])
    model.script("task", calls(edit, *(call("write", path=path, content="new") for path in paths)), say("done"))
    world.idle("task", "--only-write", "./src/**")
    assert ["Denied" in result for result in model.requests[-1].results] == [True] * 8 + [False]
    assert (outside.read_text(), (world.project / "src/ok").read_text()) == ("old", "new")
    assert not (world.project / "escaped").exists()


def test_unfinished_runs_cannot_share_a_path_unless_ordered(world, inproc, model):
    first, reply = world.busy("first", "--only-write", "src/**")
    assert first in inproc.run("spawn", "x", "--only-write", "*.py", "--session", "other", status=2).stderr
    inproc.run("spawn", "x", "--only-write", "../up", status=2)
    held = model.hold("second")
    second = world.spawn("second", "--only-write", "src/a", "--after", first)
    reply.release()
    held.wait()
    assert second in inproc.run("send", first, "more", status=2).stderr


def test_a_guard_judges_the_path_that_this_pi_opens(world, model):
    """Some versions of Pi drop a leading `@` and odd spaces, and some try other spellings of a name."""
    files = [world.write(name, "old") for name in ("@types/g.d.ts", "a\u00a0b", "it\u2019s")]
    edit = call("edit", path="it's", edits=[{"oldText": "old", "newText": "new"}])
    writes = [call("write", path=path, content="new") for path in ("@types/g.d.ts", "./@types/g.d.ts", "a\u00a0b")]
    model.script("task", calls(*writes, edit), say("done"))
    patterns = ("**", "!@types/", "!a*b", "a b", "!it\u2019s")
    world.idle("task", *(f"--only-write={each}" for each in patterns))
    assert [path.read_text() for path in files] == ["old"] * 3
    model.script("own", calls(*writes[:2]), say("done"))
    world.idle("own", "--only-write", "@types/", "--only-write", "types/")
    assert (files[0].read_text(), "Denied" in str(model.requests[-1].results)) == ("new", False)
