"""Which model a run gets."""

from ..core.errors import InputError
from ..core.models import Choice
from ..core.thinking import THINKING_LEVELS, split_thinking
from ..store.settings import Settings


def with_model(settings: Settings, provider: str | None, model: str | None, thinking: str | None) -> Settings:
    """Lay a choice of model over an earlier one. A `provider/id` names its own provider."""
    for option, value in (("--provider", provider), ("--model", model)):
        if value is not None and (not value.strip() or not value.isprintable()):
            raise InputError(f"{option} {value!r} is not a name: it is empty or has unprintable characters")
    if model:
        model, suffix = split_thinking(model)
        thinking = thinking or suffix
        settings = settings._replace(model=model, provider=None if "/" in model else settings.provider)
    if provider and not settings.model:
        raise InputError("--provider needs --model too")
    thinking = settings.thinking if thinking is None else thinking
    if thinking is not None and thinking not in THINKING_LEVELS:
        raise InputError(f"{thinking!r} is not a thinking level; use one of {', '.join(THINKING_LEVELS)}")
    return settings._replace(provider=provider or settings.provider, thinking=thinking)


class Layers:
    """Says of the model, each laid over the last, with what a bare name among them may fall back to."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.choices = [Choice(settings.provider, settings.model)]

    def add(self, provider: str | None, model: str | None, thinking: str | None, *, optional: bool = False) -> None:
        settings = self.settings = with_model(self.settings, provider, model, thinking)
        if provider or "/" in (model or ""):
            self.choices = [Choice(settings.provider, settings.model)]
        elif model:
            self.choices.insert(0, Choice(None, settings.model, "optional" if optional else "typed"))
