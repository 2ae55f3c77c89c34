"""Which model a run gets."""

from ..core.errors import InputError
from ..core.models import THINKING_LEVELS, Choice, split_thinking
from ..core.settings import Models


def with_model(
    models: Models, provider: str | None, model: str | None, thinking: str | None, *, optional: bool = False
) -> Models:
    """Lay a choice over an earlier one. A `provider/id` names its own provider.

    A bare name keeps the earlier choices to fall back on. An `optional` one is passed over if it matches nothing.
    """
    for option, value in (("--provider", provider), ("--model", model)):
        if value is not None and (not value.strip() or not value.isprintable()):
            raise InputError(f"{option} {value!r} is not a name: it is empty or has unprintable characters")
    if model:
        earlier = models.choices or [Choice(models.provider, models.model)]
        model, suffix = split_thinking(model)
        thinking = thinking or suffix
        if "/" in model:
            models = models._replace(model=model, provider=None, choices=())
        else:
            choice = Choice(None, model, "optional" if optional else "typed")
            models = models._replace(model=model, choices=[choice, *earlier])
    if provider:
        if not models.model:
            raise InputError("--provider needs --model too")
        models = models._replace(provider=provider, choices=())
    thinking = models.thinking if thinking is None else thinking
    if thinking is not None and thinking not in THINKING_LEVELS:
        raise InputError(f"{thinking!r} is not a thinking level; use one of {', '.join(THINKING_LEVELS)}")
    return models._replace(thinking=thinking)
