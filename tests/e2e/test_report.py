"""Someone is told: at once by `notify`, and in the morning by `report`."""

import json
import signal
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from markdown_it import MarkdownIt
from support.model import bash, call, fail, say
from support.paths import DOCS
from support.world import until

HOSTILE = "![x](http://a.b/x.png) | `a` www.b.c\n| forged | row |\n```\n<img src=x> \\| [l](http://a.b)\x1b[2J"


@pytest.fixture(autouse=True)
def night(world):
    world.env["SUBAGENT_SESSION"] = "night"


def test_notify_runs_for_each_event_and_a_slow_one_holds_nothing_up(world, model):
    log = world.write(world.root / "told", "")
    world.config(f'notify = ["sh", "-c", "cat >> {log}; sleep 600"]')

    def told(count):
        lines = until(lambda: len(lines := log.read_text().splitlines()) >= count and lines)
        return [json.loads(line) for line in lines]

    model.script("asker", call("subagent_ask", question="Drop\n3.8?"))
    asker = world.spawn("asker", "--name", "asker", "--can-ask")
    [first] = told(1)
    assert (first["event"], first["text"]) == ("blocked", f"asker ({asker}) asks: Drop 3.8?")
    assert first["run"].keys() == world.status(asker).keys()
    model.script("wrong", fail(400))
    world.run("spawn", "wrong", "--wait", status=1)
    world.run("spawn", "broken", "--wait", "--tools", "nonesuch", status=1)
    model.script("limited", fail(429, "Please try again in 30 minutes."))
    patient = world.spawn("limited", "--retry-for", "1h")
    told(4)
    (world.state / "sessions/night/pauses.json").unlink()
    world.run("wait", patient)
    world.run("send", asker, "--wait", "Yes")
    events = told(5)
    assert [each["event"] for each in events] == ["blocked", "failed", "failed", "paused", "done"]
    assert events[-1]["text"] == "night is done: 2 completed, 1 failed, 1 fell short"


def test_a_plan_is_done_once_and_a_broken_command_is_named(world):
    log = world.write(world.root / "told", "")
    world.config(f'notify = ["sh", "-c", "cat >> {log}"]')
    plan = world.write("plan.toml", "".join(f'[[task]]\nname = "{name}"\nprompt = "x"\n' for name in "ab"))
    world.run("batch", plan, "--wait")
    until(log.read_text)
    world.run("stop", "--all")
    assert [json.loads(line)["text"] for line in log.read_text().splitlines()] == ["night is done: 2 completed"]
    world.config('notify = ["/nonesuch"]')
    assert world.out("spawn", "--wait", "x") == "re: x"
    until(lambda: "cannot run /nonesuch" in (world.state / "notify.log").read_text())
    assert world.finding("notify")["ok"] is False


def test_the_recipe_for_a_webhook_posts_the_text(world):
    posted = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    page = (DOCS / "overnight.md").read_text()
    world.config(next(line for line in page.splitlines() if line.startswith("notify") and "curl" in line))
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        world.spawn("task", env={"NOTIFY_URL": f"http://127.0.0.1:{server.server_port}"})
        server.timeout = 60
        server.handle_request()
    assert posted == [{"text": "night is done: 1 completed"}]


def test_the_report_groups_causes_and_a_childs_text_stays_text(world, inproc, model):
    world.repository({"a": ""})
    world.git("config", "user.name", "The User")
    world.git("config", "user.email", "user@localhost")
    world.config('[permissions]\ntimeout = "0.1s"')
    inproc.run("budget", "20")
    model.script("edit", bash("touch b c"), say("edited"))
    world.idle("edit", "--name", "good", "--worktree", "--check", "true")
    assert inproc.json("report")["runs"][0]["landed"] == "no"
    world.run("land", "good", "--branch", "pr")
    for number in (1, 2):
        model.script(f"key {number}", fail(401, f"bad key, request req_{number}"))
        world.run("spawn", f"key {number}", "--name", f"key{number}", "--wait", status=1)
    model.script("forged", call("subagent_ask", question=HOSTILE))
    world.run("spawn", HOSTILE, "--name", "[n](http://a.b) | `x`", "--can-ask", "--wait", status=3)
    model.script("denied", bash("true"), say("did without"))
    denied = world.run("spawn", "denied", "--ask", "bash", "--wait", status=1)
    assert "nobody answered its request for approval: bash: true" in denied.stderr
    world.run("stop", "key2")

    report = inproc.json("report")
    assert [(need["cause"], len(need["runs"])) for need in report["needs"]] == [
        ("question", 1),
        ("unanswered", 1),
        ("account", 2),
    ]
    assert (report["budget"], report["spent"]) == (20, 0.05)
    wanted = {"task": "edit", "outcome": "completed", "check": "passed", "files_changed": 2, "landed": "landed"}
    assert report["runs"][0].items() >= wanted.items()
    text = world.out("report")
    html = MarkdownIt("commonmark").enable("table").render(text)
    assert (html.count("<tr>"), html.count("<td>"), html.count("<h3>")) == (6, 45, 3)
    assert not any(each in html for each in ("<a ", "<img", "\x1b"))
    assert "bad key, request req_1" in text and "$0.0500 of $20.00" in text
    with_bad_key, unanswered = (report["runs"][place]["handle"] for place in (1, 4))
    assert world.out("resume", "--all").splitlines() == [f"{with_bad_key} resumed", f"{unanswered} resumed"]


def test_a_cancelled_batch_stops_its_runs_and_the_next_carries_on(world, inproc, model):
    bystander = inproc.stored()
    tasks = '[[task]]\nname = "a"\nprompt = "job a"\n[[task]]\nname = "b"\nprompt = "job b"\nafter = "a"'
    plan = world.write("plan.toml", tasks)
    for number in (signal.SIGTERM, signal.SIGINT):
        reply = model.hold("job a")
        batch = world.start("batch", plan, "--wait", "--stop-on-exit")
        reply.wait()
        until(lambda: len(world.sessions()) == 2)
        batch.send_signal(number)
        world.finish(batch, 128 + number)
        assert (world.sessions(), world.status(bystander)["state"]) == ([], "idle")
    world.run("batch", plan, "--wait")
