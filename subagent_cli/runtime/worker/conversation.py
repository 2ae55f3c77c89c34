"""The talk with one Pi: what it is given, and what is done about each thing that it says."""

from collections.abc import Callable, Mapping, Sequence

from ...core import decisions
from ...core import events as ev
from ...core.calls import listed, no_images, one_line, summarize_call
from ...core.entries import Call
from ...core.errors import RunError
from ...core.failures import Response
from ...core.models import Usable
from ...core.settings import Settings
from ...core.state import message_kind
from ...pi.handshake import Briefing, bridge_setup
from ...pi.tools import READING_TOOLS, WRITING_TOOLS
from ...pi.wire import Bridge, Settling
from ...session.answers import task_text
from ...store.files import check_room
from ...system.loop import Peer
from ...system.processes import MARK
from ..followers import Followers
from .approvals import Approver
from .background import end_job_of
from .child import Child
from .guards import Guards
from .interruptions import Interruptions
from .startup import Startup
from .surroundings import Surroundings
from .turns import Turns
from .watchdog import Watchdog

_AFTER_A_COMPACTION = "You were cut off so that the conversation could be compacted. Go on with the task."
_AFTER_A_WAIT = "You were cut off because the model could not be reached. Go on with the task."
_JOBS_ENDED = "Since your last reply, what you had left running in the background was ended"
_AFTER_A_CRASH = (
    "You were interrupted and have been restarted. Your last tool call may or may not have run: "
    "check before you repeat it. Then finish the task."
)


class Conversation:
    """It is the `Listener` of its bridge."""

    def __init__(
        self,
        child: Child,
        settings: Settings,
        surroundings: Surroundings,
        startup: Startup,
        turns: Turns,
        guards: Guards,
        approvals: Approver,
        followers: Followers,
        watchdog: Watchdog,
        carry_on: str | None,
    ) -> None:
        """`carry_on` is what to tell a child whose last Pi we have ended in the middle of a turn."""
        self.child, self.watchdog = child, watchdog
        self.peer: Peer | None = None
        worktree = surroundings.worktree
        setup = bridge_setup(
            settings, models=bool(startup.choices), briefing=worktree.briefing if worktree else Briefing()
        )
        setup |= surroundings.for_bridge()
        for warning in surroundings.rebuild_warnings:
            setup["addition"] += f"\n\nYour worktree was made again, but {warning}"
        self.bridge = Bridge(lambda line: self.peer.send(line) if self.peer else None, settings, setup, self)
        self.interruptions = Interruptions(self.bridge, watchdog, turns, approvals)
        self._surroundings = surroundings
        self.is_ready = False
        """It takes messages: it has started, and is not reloading."""
        self.has_started = False
        self.is_working = False
        """It was given something to do, or began something by itself, since it last settled."""
        self.must_restart = False
        self.trouble: str | None = None
        """Why it was killed, if we did that."""
        self._settings, self._turns, self._guards, self._approvals = settings, turns, guards, approvals
        self._recorder, self._journal, self._activity = turns.recorder, turns.recorder.journal, turns.activity
        self._followers, self._startup = followers, startup
        self._folder = turns.verifier.proof and turns.verifier.proof.folder
        self._notices: dict[str | None, None] = dict.fromkeys(surroundings.warnings())
        self._carry_on, self._news = _AFTER_A_CRASH, carry_on
        self._overflowed = self._held_back = False
        self._given_to_pi: set[str | None] = set()
        self._lengths: list[int] = []
        self._footer: str | None = None
        self._output = ""
        self._goal: str | None = None
        self._jobs_to_tell = self._journal.state.process.ended_jobs

    # What it is given

    def show_footer(self, text: str) -> None:
        if text != self._footer:
            self._footer = text
            self.bridge.show_footer(text)

    def tell_goal(self) -> None:
        goal = self._journal.state.goal
        if self._goal != (text := goal.text if goal and goal.status != "done" else None):
            self._goal = text
            self.bridge.set_goal(text)

    def end_job_of(self, pid: int) -> None:
        """The child is told with whatever it is given next."""
        if jobs := end_job_of(self._journal.run, self.child.process.pid, pid):
            self._journal.append(ev.JobsEnded(jobs))
            self._jobs_to_tell = self._journal.state.process.ended_jobs

    def deliver(self) -> None:
        """Give Pi what it should have and does not."""
        state = self._journal.state
        if self._overflowed and not self.is_working and (state.deliverable or (state.turn and state.turn.faults)):
            self.must_restart = True
            return
        if not self.is_working:
            self._recorder.catch_up()
        state = self._journal.state
        if not self.is_working and (note := self._note()):
            self.is_working = True
            self.bridge.deliver(None, self._with_news(note))
        for message in state.deliverable:
            # A follow-up would steer a turn that Pi has begun and the journal does not show yet.
            if message.id not in self._given_to_pi and not (message.kind == "follow_up" and self.is_working):
                accepted = self._journal.event_at(message.offset)
                assert isinstance(accepted, ev.Accepted)
                if accepted.images and not (self.bridge.sees_images or state.model.detour):
                    self._refuse_images(accepted)
                    continue
                self.is_working = True
                self._given_to_pi.add(message.id)
                is_first = message == self._journal.state.pending[0]
                text = self._as_task(accepted.text) if is_first else accepted.text
                self.bridge.deliver(message.id, self._with_news(text), accepted.images)

    def _as_task(self, text: str) -> str:
        worktree, task = self._surroundings.worktree, task_text(self._journal, self._settings, text)
        note = worktree.conflict_note if worktree and self._journal.state.is_before_task else None
        return f"{task}\n\n{note}" if note else task

    def _refuse_images(self, message: ev.Accepted) -> None:
        """A task is kept for another model. A later message must not hold up those behind it."""
        state = self._journal.state
        reason = no_images(state.model.name, message.images)
        if not state.has_begun:
            handle = self._journal.run.handle
            raise RunError(f"{reason}; use another model, as with `subagent resume {handle} --model ID`")
        self._journal.decide(decisions.cancel, [message.id], reason)

    def _with_news(self, text: str) -> str:
        jobs, self._jobs_to_tell = self._jobs_to_tell, ()
        return f"{text}\n\n{_JOBS_ENDED}: {listed(jobs)}" if jobs else text

    def _note(self) -> str | None:
        """The note that has the child go on with the open turn. After a question, the answer does that."""
        state = self._journal.state
        if not state.turn or state.question:
            return None
        if (reading := self._turns.work().reading).answered:
            return self._turns.verifier.fix_due(reading)
        if news := self._news:
            self._news = None
            return news
        has_waited = (state.pauses.since or state.model.detour or state.turn.faults) and not reading.in_call
        return reading.reminder or (_AFTER_A_WAIT if has_waited else self._carry_on)

    @property
    def has_last_word(self) -> bool:
        return self.is_working and self.interruptions.allows_last_word

    # What it says

    def loading(self) -> bool:
        self.is_ready, self._footer, self._goal = False, None, None
        # A reload skips an extension that fails to load, where a start stops at it.
        self.must_restart = self.has_started and bool(self._settings.all_mandatory)
        return not self.must_restart

    def lost_settings(self, error: str, *, locked: bool) -> None:
        self._startup.lost_settings(error, locked=locked)
        self.must_restart, self.is_ready = True, False

    def accepts_model(self, model: str | None, usable: Sequence[Usable], default_provider: str | None) -> bool:
        accepted, notice = self._startup.accepts(model, usable, default_provider)
        self._notices |= dict.fromkeys([notice, self._turns.routing.resolve(model, usable)])
        self.must_restart |= not accepted
        return accepted

    def has_no_key(self, trouble: str) -> None:
        """Where the run can get past that, its first request fails, and is routed like any other."""
        if not self._turns.routing.can_get_past(trouble):
            raise RunError(f"{trouble}; set the API key, or run `pi` and use /login")

    def ready(self, model: str | None, thinking: str | None, notice: str | None) -> None:
        self._followers.begin_reply()
        if not self.has_started:
            self._recorder.transcript.forget()
        self._startup.keep(model, thinking)
        if not self.bridge.is_priced and self._turns.purse.has_budget:
            self._notices[f"Pi knows no price for {model}, so the session's budget may never be reached"] = None
        self._announce(model, thinking, notice)
        if self.has_started:
            # A reload forgets the messages that the bridge was holding.
            self._recorder.catch_up()
            self._given_to_pi.clear()
            self.is_working = False
        self.is_ready = self.has_started = True

    def switched(self, model: str | None, thinking: str | None) -> None:
        if self.is_ready:
            self._journal.append(ev.Switched(model, thinking))

    def typed(self, id: str, text: str, images: Sequence[dict[str, str]], *, follow_up: bool, pi_has_it: bool) -> None:
        if id not in self._recorder.delivered:
            with self._journal.locked() as state:
                self._journal.append(ev.Accepted(id, message_kind(state, follow_up=follow_up), text, images))
            if pi_has_it:
                self._given_to_pi.add(id)

    def taken_back(self, ids: Sequence[str]) -> None:
        self._recorder.catch_up()
        self._journal.decide(decisions.take_back, ids)

    def working(self) -> None:
        self.is_working = True
        self._turns.verifier.cancel()

    def wants_request(self) -> bool:
        self._catch_up()
        self._activity.note("thinking")
        if self._folder:
            self._folder.before_request()
        if self._journal.state.turn and (warnings := self._surroundings.rebuild_warnings):
            self._surroundings.rebuild_warnings = []
            self._journal.append(*map(ev.Warned, warnings))
        self._followers.begin_reply()
        self.watchdog.request_begins()
        if self.has_last_word:
            return self.interruptions.grant_last_request()
        if not (self._journal.state.question or self._turns.may_request()):
            return False
        state, routing = self._journal.state, self._turns.routing
        if state.model.detour and state.turn and state.turn.has_images and not self.bridge.sees_images:
            routing.rule_out("it takes no images")
        self._held_back = bool(state.question) or not routing.may_request()
        return not self._held_back

    def stepped(self) -> None:
        self._catch_up()
        self.interruptions.after_step()

    def wants_compaction(self) -> bool:
        self._catch_up()
        self.watchdog.request_begins(is_compaction=True)
        self._activity.note("compacting")
        return self._turns.may_spend()

    def wants_warming(self) -> bool:
        self._catch_up()
        return self._turns.may_spend()

    def responded(self, response: Response) -> None:
        self._turns.routing.response = response

    def would_retry(self) -> None:
        self._turns.routing.response = self._turns.routing.response._replace(is_retried=True)

    def asks(self, question: str) -> str | None:
        self._catch_up()
        with self._journal.locked() as state:
            if not (refusal := decisions.question_refusal(state, question)):
                self._journal.append(ev.Questioned(question.strip()))
        return refusal

    def wants_tool(self, call: Call, path: str | None, decide: Callable[[str | None], None]) -> None:
        self._recorder.catch_up()
        self._activity.note(summary := summarize_call(*call))
        if call.tool not in (*READING_TOOLS, *WRITING_TOOLS):
            self._surroundings.before_command()
        if self._folder and (call.tool in WRITING_TOOLS or call.tool not in READING_TOOLS):
            self._folder.begin_command()
        self.watchdog.call_begins(call.tool, summary)
        if reason := "your turn is over." if self.interruptions.is_at_last_word else self._guards.refusal(call, path):
            decide(f"Denied: {reason}")
        else:
            self._approvals.ask(call, path, decide)

    def shell_changes(self) -> dict[str, str | None]:
        return self._surroundings.tool_changes()

    def wants_sandbox(self, node: str, pi: str) -> tuple[Sequence[str], Mapping[str, str]]:
        program = self._surroundings.tool_server(node, pi)
        return program.arguments, {**program.environment, MARK: self._journal.run.handle}

    def needs_new_sandbox(self) -> bool:
        return self._surroundings.has_lapsed()

    def came_back(self, output: str) -> str:
        return self._surroundings.explained(output)

    def withdrew_tools(self) -> None:
        self._approvals.deny_all("the turn was interrupted")

    def screen_listing(self, tool: str, path: str | None, text: str) -> str:
        return self._guards.screened(tool, path, text)

    def closes_goal(self, done: bool, note: str) -> bool:
        if is_open := bool((goal := self._journal.refresh().goal) and goal.text == self._goal):
            self._journal.append(ev.GoalClosed("done" if done else "given_up", note))
        return is_open

    def wrote(self, text: str) -> None:
        self._activity.note("writing")
        self.watchdog.alive()
        self._followers.stream(text)

    def is_alive(self) -> None:
        self._activity.note()
        self.watchdog.alive()

    def printed(self, output: str) -> None:
        self._activity.note()
        if output != self._output:  # A tool may report the same again, as a timer does.
            self._output = output
            self.watchdog.alive()
        self._followers.show_output(output)

    def stored(self, *, is_reply: bool, error: str | None) -> None:
        self._catch_up()
        self.watchdog.alive()
        if is_reply:
            self._followers.begin_reply()
        if error:
            self._activity.note(one_line(f"model error: {error}"))

    def dialog(self, title: str | None) -> None:
        self._journal.append(ev.Blocked(title and one_line(title)))

    def refused(self, message: str, reason: str, *, working: bool) -> None:
        self._journal.decide(decisions.cancel, [message], reason)
        self._given_to_pi.discard(message)
        self.is_working = working or bool(self._given_to_pi)

    def stuck(self) -> None:
        check_room(self._journal.run.path)
        self.trouble = "Pi would not start on a message; this happens when it cannot write its transcript"
        self.child.end(0)

    def settled(self, how: Settling) -> None:
        self._catch_up()
        self._surroundings.after_work()
        was_stopped = self._held_back or self.interruptions.has_cut
        cut_by = "worker" if was_stopped and how.cut_by != "person" else how.cut_by
        self._overflowed, self._held_back = how.overflowed, False
        self._carry_on = {"compaction": _AFTER_A_COMPACTION, "worker": _AFTER_A_WAIT}.get(cut_by or "", _AFTER_A_CRASH)
        self._news = self.interruptions.after_stop(has_pi=True)
        self.watchdog.calls_end()
        if not how.cut_by:
            self._check_transcript()
        # Pi may have put a message of ours behind a person's prompt, and then starts on it next.
        self._given_to_pi, self.is_working = set(how.holding), bool(how.holding or self.interruptions.is_at_last_word)
        if not self.is_working:
            self._turns.settle(cut_by, how.trouble)

    def _catch_up(self) -> None:
        self._recorder.catch_up()
        self._turns.routing.hear(self._recorder.last_reply)

    def _announce(self, model: str | None, thinking: str | None, notice: str | None) -> None:
        self._notices[notice] = None
        notices = "; ".join(filter(None, self._notices)) or None
        self._journal.append(ev.PiReady(model, thinking, notices, self.bridge.sees_images))

    def _check_transcript(self) -> None:
        """A Pi that cannot write its transcript would be given the same message for ever."""
        transcript = self._recorder.transcript
        if self._turns.work().reading.outcome is None:
            check_room(self._journal.run.path)
        self._lengths = [*self._lengths[-2:], length := transcript.length()]
        if self._lengths == [length] * 3:
            raise RunError(f"Pi cannot write to {transcript.path}; check the disk and that file's permissions")
