"""The commands that act on runs: `attach`, `rename`, `abort`, `stop`, `resume`, `rm` and `prune`."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Annotated, Unpack

import typer

from ..api.run import Run, each_at_once
from ..api.session import Session
from ..core.calls import counted, listed
from ..core.errors import InputError, SubagentError, UnknownRunError
from ..request.options import ResumeOptions
from ..results.records import Removal
from ..system.processes import renewing_login
from . import output
from .finding import find
from .flags import with_flags
from .latest_plan import session_or_plan
from .parameters import All, AllSessions, Handle, Handles, Json, Rebind, SessionName, all_runs, option, switch


def attach_command(run: Handle, session: SessionName = None) -> None:
    """Open a child's own Pi screen, to watch it or type to it.

    To leave, press Ctrl-B and then d. If you came from inside tmux, press Ctrl-B and then L.

    \b
    Example:
      subagent attach review
    """
    find(Session(session), run).attach()


def rename_command(
    run: Handle,
    name: Annotated[str, typer.Argument(metavar="NAME", help="One line, up to 64 characters.")],
    as_json: Json = False,
    session: SessionName = None,
) -> None:
    """Give a run another name.

    \b
    Example:
      subagent rename a1b2c3 review
    """
    child = find(Session(session), run)
    child.rename(name)
    report(child, "renamed", as_json, f" {name.strip()}", name=name.strip())


def abort_command(run: Handle, as_json: Json = False, session: SessionName = None) -> None:
    """Interrupt what a child is doing, and keep it for the next message.

    Messages that it has not yet received are cancelled.

    \b
    Example:
      subagent abort review
    """
    child = find(Session(session), run)
    _explain_delay([child])
    cancelled = child.abort()
    report(child, "aborted", as_json, cancelled=cancelled)
    if cancelled:
        output.hint(f"Cancelled {counted(cancelled, 'message')} that the child had not yet received.")


def stop_command(
    runs: Handles = None, everything: All = False, as_json: Json = False, session: SessionName = None
) -> int:
    """Shut children down, and keep their answers.

    Messages that a child has not yet received are kept too. `resume` starts it again.

    \b
    Example:
      subagent stop review tests
      subagent stop --all --session nightly
    """
    owner, many = Session(session), _Many()
    children = all_runs(owner, runs) if everything else many.find(owner, runs)
    _explain_delay(children)
    for child in owner.stop(children, on_error=many.complain):
        report(child, "stopped", as_json)
    return many.status


@with_flags(ResumeOptions)
def resume_command(
    runs: Handles = None,
    everything: bool = switch("--all", "Every run that failed, fell short or was interrupted."),
    fresh: bool = switch("--fresh", "Start the task again, with a new conversation and worktree."),
    model: str | None = option("ID", "Move it to another model."),
    provider: str | None = option("NAME", "Move it to another provider."),
    thinking: str | None = option("LEVEL", "Change its thinking level."),
    rebind: Rebind = False,
    as_json: Json = False,
    session: SessionName = None,
    **options: Unpack[ResumeOptions],
) -> int:
    """Continue runs that were stopped, interrupted or ended in an error.

    \b
    Examples:
      subagent resume review
      subagent resume review --model openai/gpt-5
      subagent resume review --max-cost 2
      subagent resume review --fresh
      subagent resume --all
    """
    owner, many = session_or_plan(session) if everything else Session(session), _Many()
    children = all_runs(owner, runs) if everything else many.find(owner, runs)
    _explain_delay(children)
    resumed = owner.resume(
        None if everything else children,
        on_error=many.complain,
        provider=provider,
        model=model,
        thinking=thinking,
        rebind=rebind,
        fresh=fresh,
        on_warning=lambda run, words: output.hint(f"{run.handle}: {words}"),
        **options,
    )
    for child in resumed:
        report(child, "resumed", as_json)
        if (status := child.status()).state == "idle" and status.outcome in ("aborted", "truncated", "check_failed"):
            output.hint(f'The last turn ended as {status.outcome}. To continue: subagent send {child.handle} "MESSAGE"')
    if everything and not many.status:
        left = sum(bool(each.error or each.question) for each in owner.statuses())
        if left:
            output.hint(f"{left} more {'needs' if left == 1 else 'need'} a person; see `subagent report`.")
        elif not resumed:
            output.hint("Nothing needed resuming.")
    return min(many.status, 1) if resumed else many.status


def rm_command(
    runs: Handles = None,
    everything: All = False,
    force: bool = switch("--force", "Delete even unfinished work, and changes that were never applied."),
    as_json: Json = False,
    session: SessionName = None,
) -> int:
    """Stop runs and delete them, answers and all.

    \b
    Example:
      subagent rm review tests
    """
    owner, many = Session(session), _Many()
    children = all_runs(owner, runs) if everything else many.find(owner, runs, exactly=True)
    _explain_delay(children)
    if force:
        owner.stop(children, on_error=lambda *_: None)  # What goes wrong here, removing reports.
    removed: dict[Run, Removal] = {}
    owners = {child for child in children if os.path.exists(child._folder.worktree)}
    for group in (set(children) - owners, owners):  # One may be working in another's worktree.
        removed |= each_at_once(group, lambda child: child.remove(force=force), many.complain)
    in_order = [removed[child] for child in dict.fromkeys(children) if child in removed]
    return many.report_removals(in_order, "removed", as_json)


def prune_command(
    older_than: str = option("DURATION", "Delete only runs that have been unused for this long.", default="7d"),
    dry_run: bool = switch("--dry-run", "List them, and delete nothing."),
    force: bool = switch("--force", "Also delete worktrees whose changes were never applied."),
    worktrees: bool = switch("--worktrees", "With --force, also delete the worktrees of runs removed earlier."),
    all_sessions: AllSessions = False,
    as_json: Json = False,
    session: SessionName = None,
) -> int:
    """Delete finished runs, and say what is kept and why.

    Unless --session or $SUBAGENT_SESSION names one, it covers all sessions. A plan's branch stays.

    \b
    Examples:
      subagent prune --dry-run
      subagent prune --older-than 0 --session nightly
    """
    owner, many = Session(session), _Many()
    everywhere = all_sessions or not owner.is_named
    if worktrees and not (force or dry_run):
        raise InputError(
            "kept worktrees hold work that was never applied; `subagent prune` names them, and --force deletes them"
        )
    kept = defaultdict[str, list[str]](list)
    pruned = owner.prune(
        older_than,
        all_sessions=everywhere,
        force=force,
        dry_run=dry_run,
        on_error=many.complain,
        on_kept=lambda run, reason: kept[reason].append(many.name_of(run)),
    )
    many.report_removals(pruned, done := "would be removed" if dry_run else "removed", as_json)
    for reason, names in kept.items():
        output.hint(f"Runs that are kept, since {reason}: {listed(names)}")
    if not (pruned or kept or many.status):
        output.hint("There are no runs." if everywhere else f"The session {owner.name} has no runs.")
    just_named = {each.kept_worktree for each in pruned}
    for path in (earlier := [each for each in owner.kept_worktrees(all_sessions=everywhere) if each not in just_named]):
        handle = os.path.basename(path)
        if not worktrees:
            output.warning(f"the worktree {path} was kept when its run was removed")
            continue
        try:
            if not dry_run:
                owner.delete_worktree(path)
            report(Removal(handle), done, as_json, kept_worktree=None, kept_branch=None)
        except SubagentError as error:
            many.complain(None, error)
    if earlier and not worktrees:
        output.hint("These may hold work that was never applied. To delete them: subagent prune --worktrees --force")
    return many.status


def _explain_delay(runs: Sequence[Run]) -> None:
    for run in runs:
        if renewing_login(run._folder):
            output.hint(
                f"{run.handle} is renewing your login. Ending it now would log you out, so this waits for up to 15s."
            )


def report(run: Run | Removal, done: str, as_json: bool, more: str = "", **fields: object) -> None:
    if as_json:
        output.emit({"handle": run.handle, "result": done, **fields})
    else:
        output.result(f"{run.handle} {done}{more}")


class _Many:
    """A command on many runs. One that fails does not hold back the others."""

    def __init__(self) -> None:
        self.status = 0

    def find(self, session: Session, names: Sequence[str] | None, *, exactly: bool = False) -> list[Run]:
        if not names:
            raise InputError("name at least one run; `subagent list` shows them")
        runs = []
        for name in names:
            try:
                runs.append(find(session, name, exactly=exactly))
            except SubagentError as error:
                self.complain(None, error)
        if runs:
            self.status = min(self.status, 1)  # 2 would say that nothing was changed.
        return runs

    def name_of(self, run: Run) -> str:
        try:
            return run.status().name or run.handle
        except UnknownRunError:  # Another command has removed it meanwhile.
            pass
        except SubagentError as error:
            self.complain(run, error)
        return run.handle

    def complain(self, _: Run | None, error: SubagentError) -> None:
        output.error(str(error))
        self.status = max(self.status, output.exit_status(error))

    def report_removals(self, removals: Iterable[Removal], done: str, as_json: bool) -> int:
        for removal in removals:
            report(removal, done, as_json, kept_worktree=removal.kept_worktree, kept_branch=removal.kept_branch)
            output.kept_hint(removal, "kept" if done == "removed" else "would keep")
        return self.status
