"""The settings that every launch of a run reuses. A field that has the name of an option gets that option's value."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from .limits import Limits
from .models import Choice
from .state import State

_Group = TypeVar("_Group", bound=tuple[Any, ...])


class Models(NamedTuple):
    provider: str | None = None
    model: str | None = None
    thinking: str | None = None
    choices: Sequence[Choice] = ()
    """What a bare name may fall back to. Empty where the model is exact."""
    retry_for: float | None = None
    fallback_model: Sequence[str] = ()

    @property
    def name(self) -> str | None:
        if self.provider and self.model and not self.model.startswith(f"{self.provider}/"):
            return f"{self.provider}/{self.model}"
        return self.model

    def as_switched(self, state: State) -> "Models":
        """These settings, with the model that was last chosen inside Pi, if one was."""
        if not state.model.chosen:
            return self
        return self._replace(provider=None, model=state.model.chosen, thinking=state.model.own_thinking)


class Access(NamedTuple):
    """What the child may do."""

    tools: Sequence[str] | None = None
    tools_optional: bool = False
    """The tools are a role's, so one that Pi lacks is only dropped."""
    exclude_tools: Sequence[str] = ()
    hide_ignored: bool = False
    only_write: Sequence[str] = ()
    ask: Sequence[str] = ()
    can_ask: bool = False


class Resources(NamedTuple):
    """What its Pi loads."""

    instructions: str = ""
    replace_prompt: bool = False
    extensions: Sequence[str] = ()
    exclude_extensions: Sequence[str] = ()
    skills: Sequence[str] | None = None
    no_extensions: bool = False
    no_skills: bool = False
    no_prompt_templates: bool = False
    no_context_files: bool = False
    no_mcp: bool = False
    distrusts_project: bool = False


class Reviewer(NamedTuple):
    """The role of `--review`, as it was at the spawn. Without `models`, it is on the run's own."""

    role: str
    instructions: str
    replace_prompt: bool
    access: Access
    limits: Limits
    models: Models | None
    thinking: str | None


class Verification(NamedTuple):
    check: str | None = None
    schema: str | None = None
    max_fixes: int = 2
    protect: Sequence[str] = ()
    review: Reviewer | None = None
    is_survey: bool = False
    """Its answer is a list of items for another task."""
    is_plans_check: bool = False
    """The check is its plan's, and not the task's own. Where that failed before the task, the child is not blamed."""

    @property
    def judges_work(self) -> bool:
        return bool(self.check or self.review)


class Order(NamedTuple):
    after: Sequence[str] = ()
    build_on: Sequence[str] = ()
    lineage: Sequence[str] = ()
    """All the runs that it builds on, directly or not, each after those that it builds on."""
    allow_failed: bool = False
    from_branch: str | None = None
    """Its worktree is made from this branch of its plan's, as that is when the run starts."""
    awaits_landing: bool = False
    """It waits for those runs' work to land, and not only for their answers."""

    @property
    def merges(self) -> bool:
        """Its worktree is made by merging the work that it builds on."""
        return bool(self.build_on) and not self.from_branch


class Family(NamedTuple):
    """Its ties to the agent or the run that spawned it."""

    notify: bool = True
    outlive_parent: bool = False
    depth: int = 1
    """How many generations it may have, counting itself."""
    parent: str | None = None
    parent_mandatory: Sequence[str] = ()
    parent_claims: Sequence[tuple[str, Sequence[str]]] = ()
    payers: Sequence[str] = ()
    """The other sessions whose budgets it counts against."""
    is_reviewer: bool = False
    """It reviews its parent's work, in its parent's folder."""


class Snapshot(NamedTuple):
    """The user's files as the items of one plan get them, or the commit at which that plan's branch starts."""

    name: str
    commit: str = ""
    with_uncommitted: str = ""


class WorktreeSettings(NamedTuple):
    repository: str
    """The working tree that it comes from."""
    git_folder: str = ""
    """That working tree's `.git`, which it may share with others."""
    path: str = ""
    repository_branch: str | None = None
    follows_branch: bool = False
    """It was made from that branch, and not from a `--base` or from other runs."""
    setup: str | None = None
    copy: Sequence[str] = ()
    snapshot: Snapshot | None = None


class Sandbox(NamedTuple):
    bwrap: str = ""
    allow_read: Sequence[str] = ()
    allow_write: Sequence[str] = ()
    allow_host: Sequence[str] = ()
    pass_env: Sequence[str] = ()


class Key(NamedTuple):
    """An idempotency key, with digests of the request, of what its files held, and of the request less a part."""

    text: str
    request: str
    content: str
    modelless: str | None = None
    promptless: str | None = None


class Configured(NamedTuple):
    """The settings from the config, as it was when the last worker was launched."""

    parallel: int = 6
    parallel_override: int | None = None
    sleep_after: float | None = 600.0
    base_prompt: str | None = None
    mandatory: Sequence[str] = ()
    excluded: Sequence[str] = ()
    config_ask: Sequence[str] = ()
    reviewer: Sequence[str] = ()
    approval_timeout: float = 600.0
    notifier: Sequence[str] = ()
    keep_awake: bool = True


class Settings(NamedTuple):
    session: str
    created_at: float
    cwd: str
    pi: str
    role: str | None = None
    plan: str | None = None
    """It is the same for all the runs of one plan."""
    item: str | None = None
    squash: str | None = None
    """The subject of the one commit that it shares with the other items of its task."""
    branch: str | None = None
    trusted_as: str | None = None
    """The user's folder that `cwd` stands for, in a worktree."""
    leave_after: float = 86400.0
    """How long the worker of a sleeping run stays."""
    max_quiet: float = 600.0
    """0 for no limit."""
    key: Key | None = None
    worktree: WorktreeSettings | None = None
    sandbox: Sandbox | None = None
    models: Models = Models()
    limits: Limits = Limits()
    access: Access = Access()
    resources: Resources = Resources()
    verification: Verification = Verification()
    order: Order = Order()
    family: Family = Family()
    config: Configured = Configured()

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Settings":
        """Build settings from their own fields and their groups' fields, by name. Other names are passed over."""
        defaults = cls._field_defaults.items()
        groups = {name: filled(group, values) for name, group in defaults if isinstance(group, tuple)}
        fields: dict[str, Any] = {name: values[name] for name in cls._fields if name in values} | groups
        return cls(**fields)

    @property
    def repository(self) -> str | None:
        return self.worktree.repository if self.worktree else None

    @property
    def in_worktree(self) -> WorktreeSettings:
        """`worktree`, for a run that is known to have one."""
        assert self.worktree
        return self.worktree

    @property
    def in_sandbox(self) -> Sandbox:
        """`sandbox`, for a run that is known to have one."""
        assert self.sandbox
        return self.sandbox

    @property
    def root(self) -> str:
        """Its worktree, or else its folder."""
        return self.worktree.path if self.worktree else self.cwd

    @property
    def all_mandatory(self) -> list[str]:
        return list(dict.fromkeys([*self.config.mandatory, *self.family.parent_mandatory]))

    @property
    def all_excluded(self) -> list[str]:
        return [*self.config.excluded, *self.resources.exclude_extensions]

    @property
    def all_asked(self) -> list[str]:
        """The tools whose calls need approval."""
        return [*self.access.ask, *self.config.config_ask]

    @property
    def claims(self) -> list[tuple[str, Sequence[str]]]:
        """The child may write only what all the claims cover. Each is a folder and its patterns."""
        own = [(self.cwd, self.access.only_write)] if self.access.only_write else []
        return [*self.family.parent_claims, *own]

    @property
    def must_prove(self) -> bool:
        """Its work is examined, and not only its answer."""
        return self.verification.judges_work or bool(self.claims)

    @property
    def is_made_late(self) -> bool:
        """Its worktree is made when it starts, and not at its spawn."""
        return bool(self.order.build_on or (self.worktree and self.worktree.snapshot))


def filled(group: _Group, values: Mapping[str, Any]) -> _Group:
    """The group, with those of these values that it has a field for."""
    fields: Any = group
    return type(group)(*(values.get(name, old) for name, old in fields._asdict().items()))
