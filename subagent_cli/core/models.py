"""Finding the model that a bare name, such as `sonnet`, stands for."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple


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
    """What to ask Pi for, the `provider/id`s that would do as well, and the names that were passed over."""

    provider: str | None
    model: str | None
    equals: Sequence[str]
    passed_over: Sequence[str]


def find_model(choices: Sequence[Choice], usable: Sequence[Usable], default_provider: str | None) -> Found:
    """The choices come highest first, and the last is exact. The providers of those below a name are asked first."""
    passed_over: list[str] = []
    for place, (provider, model, kind) in enumerate(choices):
        if kind == "exact" or not model:
            break
        inherited = [each for each in [*map(_provider_of, choices[place + 1 :]), default_provider] if each]
        ranked = dict.fromkeys([*inherited, *(each.provider for each in usable)])
        for test in (_is_same_model, _resembles):
            for provider in ranked:
                if found := [each.id for each in usable if each.provider == provider and test(model, each)]:
                    found = [id for id in found if id.lower() == model.lower()] or found
                    # Among a provider's own, Pi picks the newest.
                    name = found[0] if len(found) == 1 else model
                    return Found(provider, name, [f"{provider}/{id}" for id in found], passed_over)
        if kind == "typed":
            provider = next(iter(ranked), None)
            break
        passed_over.append(model)
    return Found(provider, model, [f"{provider}/{model}" if provider else str(model)], passed_over)


def _provider_of(choice: Choice) -> str | None:
    return choice.provider or (choice.model.partition("/")[0] if choice.model and "/" in choice.model else None)


def _is_same_model(name: str, model: Usable) -> bool:
    """Its id, perhaps with a vendor before it and a date or version after."""
    return bool(re.search(rf"(?i)(^|[./]){re.escape(name)}([-@]\d{{8}}|-latest)?(-v\d+(:\d+)?)?$", model.id))


def _resembles(name: str, model: Usable) -> bool:
    return name.lower() in model.id.lower() or name.lower() in model.name.lower()
