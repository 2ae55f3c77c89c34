from support.model import bash, call, fail, say
from support.world import until


def test_top_reads_answers_and_ends_runs(world, inproc, model):
    world.env["SUBAGENT_SESSION"] = "day"
    world.repository({"a": "old\n"})
    inproc.run("budget", "5")
    model.script("Edit", bash("echo new > a"), say("".join(f"row {number}.\n" for number in range(100))))
    model.script("Migrate", call("subagent_ask", question="Red or blue?"))
    model.script("Test", bash("echo $((6*7))nd; sleep 600"))
    asking, busy = world.spawn("Migrate it", "--can-ask"), world.spawn("Test it", "--name", "[bold]tests")
    edited = world.idle("Edit the file", "--worktree")
    world.reaches(asking, state="blocked")
    top = world.terminal(world.command, "top", width=80, height=24)
    top.shows("Press s to answer")
    screen = top.shows("of $5.00 spent")
    assert [line[:6] for line in screen.splitlines()[2:6]] == ["HANDLE", asking, busy, edited]
    assert all(words in screen for words in ("[bold]tests", "Migrate it", "FOLDER", "1 needs you, 1 working"))

    top.press("s", "x", "y", "BSpace", "b")  # In one burst, these are still text, and in order.
    top.shows(f"Your answer to Migrate it {asking}")
    world.tmux("set-buffer", " one\ntwo", ";", "paste-buffer", "-p", "-t", f"={top.session}:", server="terminal")
    top.shows("two")
    top.press("Enter")
    top.shows("re: xb one")
    assert world.delivered(asking)[-1] == "xb one\ntwo"

    top.press("/")
    top.enter("the file")
    top.hides(busy)
    top.press("Enter")
    top.shows("row 99.")
    top.press("PPage")
    assert "row 99." not in top.shows("row 70.")
    top.press("g")
    top.shows("> Edit the file")
    top.press("d")
    top.shows("+new")
    top.press("q", "q", "q", "g")
    top.shows("42nd")

    top.press("x")
    top.shows(f"Stop [bold]tests {busy}?")
    top.press("n", "b")
    top.shows(f"Abort [bold]tests {busy}?")
    top.press("Enter")
    world.reaches(busy, state="idle", outcome="aborted")
    top.press("x", "y")
    top.shows("Press r to resume")
    top.press("s")
    top.enter("keep this")
    top.shows("Your message was not sent")
    top.press("r")
    top.shows("Resumed")
    top.press("s", "Enter")
    top.shows("re: keep this")
    top.press("X", "y")
    until(lambda: busy not in [run["handle"] for run in world.runs()])

    model.script("Wait", fail(429, "Usage limit reached. Try again in 60 min."))
    world.spawn("Wait", "--retry-for", "8h")
    top.shows("1 paused until")
    top.press("?")
    top.shows("Filter by")
    top.press("q", "q")
    top.shows("[exit 0]")
