"""The real Claude Code and Codex as parents, against the scripted model. `scripts/test --parents` installs them."""

import json
import os
from pathlib import Path

from support.model import call, say
from support.world import until

KEY = "sk-ant-scripted-0000000000000000000000"


def program(name):
    """Only the copy that was installed for these tests, and never one on PATH."""
    return Path(os.environ["SUBAGENT_TEST_PARENTS"]) / name


def script_apart(world):
    """A request with no tools asks for a title or the like. It repeats the user's text, and must use up no script."""
    reply_to = world.model.reply_to
    world.model.reply_to = lambda request: reply_to(request) if request.body.get("tools") else say("Aside")
    world.model.checks_format = False
    world.model.default = lambda request: say(
        f"re: {request.prompts[-1][:200]}" if request.model == "one" else "Noted."
    )


class Agent:
    def __init__(self, world):
        self.world, self._steps = world, 0
        script_apart(world)
        folder = world.root / "bin"
        folder.mkdir()
        (folder / self.name).symlink_to(program(self.name))
        world.env["PATH"] = f"{folder}:{world.env['PATH']}"

    def requests(self):
        return [request for request in self.world.model.requests if request.model != "one"]

    def context(self):
        """All that its model was given in the last request."""
        return json.dumps(self.requests()[-1].body.get("messages") or self.requests()[-1].body["input"])

    def hears(self, text):
        until(lambda: self.requests() and text in self.context(), self.screen.text)
        return self.context()

    def does(self, reply):
        """Have the model make a call, and return the result."""
        self._steps += 1
        key = f"step {self._steps}."
        self.world.model.script(key, reply, say(f"did {key}"))
        self.say(key)
        self.screen.shows(f"did {key}")
        return self.world.model.asked(key)[-1].results[-1]

    def say(self, text):
        self.screen.enter(text)

    def kill(self):
        top = self.screen.process()
        [own] = [each for each in (top, *top.children(recursive=True)) if each.name().startswith(self.name)][:1]
        own.kill()
        self.screen.shows("[exit")


class Claude(Agent):
    name = "claude"

    def __init__(self, world):
        super().__init__(world)
        quiet = ("DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")
        self.env = dict.fromkeys(quiet, "1") | {
            "ANTHROPIC_BASE_URL": world.model.provider()["baseUrl"].removesuffix("/v1"),
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "CLAUDE_CODE_TMPDIR": str(world.root),
            "XDG_RUNTIME_DIR": str(world.root),
        }
        trusted = {str(world.project): {"hasTrustDialogAccepted": True}}
        known = {
            "hasCompletedOnboarding": True,
            "hasSeenAutoDefaultNudge": True,
            "hasResetAutoModeOptInForDefaultOffer": True,
            "customApiKeyResponses": {"approved": [KEY[-20:]]},
        }
        world.write(world.home / ".claude.json", known | {"projects": trusted})
        world.write(
            world.home / ".claude/settings.json",
            {"permissions": {"defaultMode": "default", "allow": ["Bash", "mcp__subagent"]}},
        )

    def start(self, *arguments):
        self.screen = self.world.terminal(program("claude"), *arguments, env=self.env)
        self.screen.shows("❯")
        return self

    def runs(self, command):
        return self.does(call("Bash", command=command))


class Codex(Agent):
    name = "codex"

    def __init__(self, world):
        super().__init__(world)
        self.config = world.home / ".codex/config.toml"
        lines = [
            'model = "scripted-codex"\nmodel_provider = "scripted"\ncheck_for_update_on_startup = false',
            "[analytics]\nenabled = false",
            f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{world.model.provider()["baseUrl"]}"',
            'env_key = "SCRIPTED_KEY"\nwire_api = "responses"\nrequest_max_retries = 0\nstream_max_retries = 0',
            f'[projects."{world.project}"]\ntrust_level = "trusted"\n',
        ]
        world.write(self.config, "\n".join(lines))

    def start(self, *arguments):
        """With its daemon, Codex would copy itself into HOME and look for updates."""
        self.screen = self.world.terminal(program("codex"), *arguments, "--no-daemon", env={"SCRIPTED_KEY": "x"})
        self.screen.shows("scripted-codex")
        return self

    def say(self, text):
        """Codex takes an Enter that comes right after fast typing for part of a paste."""
        self.world.tmux(
            "set-buffer", text, ";", "paste-buffer", "-p", "-t", f"={self.screen.session}:", server="terminal"
        )
        self.screen.shows(text)
        self.screen.press("Enter")

    def calls(self, tool, **arguments):
        result = self.does(call(f"mcp__subagent/{tool}", **arguments))
        assert "Output:" in result, result
        return json.loads(result.partition("Output:")[2])
