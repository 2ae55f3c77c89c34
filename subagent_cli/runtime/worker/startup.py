"""A Pi that has not started as it was asked for is started again: with its settings, and on the right model."""

from collections.abc import Sequence

from ...core import events as ev
from ...core.errors import RunError
from ...core.models import Usable, find_model
from ...core.settings import Settings
from ...store.journal import Journal
from ...system import clock

_LOCK_PATIENCE = 15.0  # Pi takes a lock for stale after ten seconds.


class Startup:
    """Only a running Pi knows which models can be used. The first gets a bare name as it is, and is usually right."""

    def __init__(self, journal: Journal, settings: Settings) -> None:
        self.choices = settings.models.choices
        self._journal, self._settings = journal, settings
        self._instead: tuple[str | None, str | None] | None = None
        self._is_found = False
        self._locked_since: float | None = None

    def settings(self) -> Settings:
        """For the next launch."""
        state, models = self._journal.state, self._settings.models
        if self._is_open and self._instead:
            models = models._replace(provider=self._instead[0], model=self._instead[1])
        else:
            models = models.as_switched(state)
        if detour := state.model.detour:
            models = models._replace(provider=None, model=detour.model, thinking=detour.thinking or models.thinking)
        return self._settings._replace(models=models)

    def tries_without_model(self) -> bool:
        """Pi could not start, which it does not for a name that it cannot place."""
        if tries := self._is_open and not self._instead:
            self._instead = (None, None)
        return tries

    def was_locked_out(self, last_words: str) -> bool:
        """Pi does not start while another has the lock of its trust decisions."""
        if locked := "ELOCKED" in last_words:
            self.lost_settings("another Pi process keeps them locked", locked=True)
        return locked

    def lost_settings(self, error: str, *, locked: bool) -> None:
        """Raises unless another start may do better."""
        self._locked_since = self._locked_since or clock.now()
        if not locked or clock.now() > self._locked_since + _LOCK_PATIENCE:
            raise RunError(f"Pi cannot read its settings, and does not run without them: {error}")

    def accepts(
        self, model: str | None, usable: Sequence[Usable], default_provider: str | None
    ) -> tuple[bool, str | None]:
        """Whether this is the model that was meant, and a notice if it is not the first choice."""
        self._locked_since = None
        if not self.choices:
            return True, ""
        found = find_model(self.choices, usable, default_provider or (model and model.partition("/")[0]))
        is_right = not self._is_open or self._is_found or model == found.name or self._instead == found[:2]
        if not is_right:
            self._instead, self._is_found = found[:2], True
        return is_right, found.notice

    def keep(self, model: str | None, thinking: str | None) -> None:
        """Later launches go straight to a model that took a second start to find."""
        if self._is_open and self._instead:
            self._journal.append(ev.Switched(model, thinking))

    @property
    def _is_open(self) -> bool:
        is_current = bool(self.choices) and self.choices[0].model == self._settings.models.model
        return is_current and not self._journal.state.model.chosen
