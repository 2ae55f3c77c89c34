"""Finding the model that a bare name, such as `sonnet`, stands for."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Literal, NamedTuple

_FAMILIES = ("sonnet", "opus", "haiku")


class Choice(NamedTuple):
    """One source's say. A bare name that matches nothing is sent as `typed`, or passed over if `optional`."""

    provider: str | None
    model: str | None
    kind: Literal["exact", "typed", "optional"] = "exact"


class Usable(NamedTuple):
    """A model for which the user has a key or login."""

    provider: str
    id: str
    name: str


class Found(NamedTuple):
    """What to ask Pi for, and a notice if that is not plainly what was named."""

    provider: str | None
    model: str | None
    notice: str | None = None

    @property
    def name(self) -> str | None:
        return f"{self.provider}/{self.model}" if self.provider else self.model


def find_model(choices: Sequence[Choice], usable: Sequence[Usable], default_provider: str | None) -> Found:
    """The choices come highest first, and the last is exact. The providers of those below a name are asked first."""
    (provider, model, kind), *lower = choices
    if kind == "exact" or not model:
        return Found(provider, model)
    inherited = [each for each in [*map(_provider_of, lower), default_provider] if each]
    ranked = dict.fromkeys([*inherited, *(each.provider for each in usable)])
    for test in (_is_same_model, _resembles):
        for provider in ranked:
            if ids := [each.id for each in usable if each.provider == provider and test(model, each)]:
                best = max(ids, key=partial(_merit, model))
                is_plain = test is _is_same_model or model.lower() in _FAMILIES
                return Found(provider, best, None if is_plain else f"{model} was taken to mean {provider}/{best}")
    if kind == "typed":
        return Found(next(iter(ranked), None), model)
    notice = f"the role's model {model} matches no model that you can use, so the child runs on the inherited model"
    return find_model(lower, usable, default_provider)._replace(notice=notice)


def find_fallback(name: str, usable: Sequence[Usable], own_provider: str) -> str | None:
    """Its whole name, or None if there is no key or login for it."""
    if "/" in name and any(each.provider == name.partition("/")[0] for each in usable):
        return name
    return find_model([Choice(None, name, "optional"), Choice(None, None)], usable, own_provider).name


def _merit(name: str, id: str) -> tuple[object, ...]:
    """The very id; else no variant such as `:batch`, the highest version, no date, and the shortest."""
    stem = id.rpartition("/")[2].partition(":")[0]
    version = [int(number) for number in re.findall(r"(?<!\d)\d{1,2}(?![\db])", stem)]
    return id.lower() == name.lower(), not re.search(r":\D", id), version, not re.search(r"\d{8}", id), -len(id)


def _provider_of(choice: Choice) -> str | None:
    return choice.provider or (choice.model.partition("/")[0] if choice.model and "/" in choice.model else None)


def _is_same_model(name: str, model: Usable) -> bool:
    """Its id, perhaps with a vendor before it and a date or version after."""
    return bool(re.search(rf"(?i)(^|[./]){re.escape(name)}([-@]\d{{8}}|-latest)?(-v\d+(:\d+)?)?$", model.id))


def _resembles(name: str, model: Usable) -> bool:
    return name.lower() in model.id.lower() or name.lower() in model.name.lower()


THINKING_LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")


def split_thinking(model: str) -> tuple[str, str | None]:
    """`id:high` names a level; the colon of `llama3:8b` is part of the id."""
    stem, _, suffix = model.rpartition(":")
    return (stem, suffix) if stem and suffix in THINKING_LEVELS else (model, None)
