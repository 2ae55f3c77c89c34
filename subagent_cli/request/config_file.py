"""Checking `config.toml`."""

import os
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveInt, ValidationError

from ..core.errors import InputError
from ..core.values import several
from ..store.validation import Duration, DurationOrOff, Strict, Text, problems, read_toml
from ..system.caller import Caller


class _Limits(Strict):
    parallel: PositiveInt | None = None
    per_session: PositiveInt | None = None
    per_user: PositiveInt | None = None
    depth: PositiveInt | None = None
    retry_for: Duration | None = None
    max_quiet: DurationOrOff | None = None


class _Extensions(Strict):
    mandatory: list[Text] | None = None
    excluded: list[Text] | None = None


class _Permissions(Strict):
    ask: list[Text] | None = None
    reviewer: list[Text] | None = None
    timeout: Duration | None = None


_Texts = Annotated[list[Text] | None, BeforeValidator(several)]


class _Sandbox(Strict):
    always: bool | None = None
    allow_read: _Texts = None
    allow_write: _Texts = None
    allow_host: _Texts = None
    pass_env: _Texts = None


class _Models(Strict):
    default: Text | None = None
    roles: dict[str, Text] | None = None


class _Repository(Strict):
    setup: Text | None = None
    copy_: Annotated[list[Text] | None, BeforeValidator(several), Field(alias="copy")] = None


class _File(Strict):
    pi: Text | None = None
    sleep_after: Annotated[Duration | None, BeforeValidator(lambda value: None if value == "off" else value)] = None
    keep_awake: bool | None = None
    base_prompt: Text | None = None
    role_dirs: list[Text] | None = None
    notify: list[Text] | None = None
    limits: _Limits | None = None
    extensions: _Extensions | None = None
    models: _Models | None = None
    repositories: dict[str, _Repository] | None = None
    permissions: _Permissions | None = None
    sandbox: _Sandbox | None = None


def read_config(caller: Caller, path: str) -> dict[str, Any]:
    """The keys that the file sets, out of their tables. Its paths are relative to its own folder."""
    try:
        values = _File.model_validate(read_toml(path)).model_dump(exclude_unset=True, by_alias=True)
    except ValidationError as error:
        raise InputError(f"{path}: {'; '.join(problems(error))}") from None
    for table in ("limits", "extensions", "permissions", "sandbox"):
        values |= values.pop(table, {})
    models = values.pop("models", {})
    values["default_model"] = models.get("default")
    values["role_models"] = {role.lower(): model for role, model in models.get("roles", {}).items()}

    def resolve(written: str) -> str:
        return os.path.join(os.path.dirname(path), caller.expand(written))

    repositories = values.get("repositories", {})
    values["repositories"] = {os.path.realpath(resolve(key)): own for key, own in repositories.items()}
    values["ask"] = " ".join(values.get("ask", ())).replace(",", " ").split()
    if "/" in values.get("pi", ""):
        values["pi"] = resolve(values["pi"])
    if "base_prompt" in values:
        values["base_prompt"] = resolve(values["base_prompt"])
    for key in values.keys() & {"role_dirs", "mandatory", "excluded"}:
        values[key] = [resolve(written) for written in values[key]]
    for key in values.keys() & {"allow_read", "allow_write"}:
        values[key] = [os.path.realpath(resolve(written)) for written in values[key]]
    for command in filter(None, map(values.get, ("reviewer", "notify"))):
        command[0] = resolve(command[0]) if "/" in command[0] else command[0]
    mandatory = {os.path.realpath(each) for each in values.get("mandatory", ())}
    if both := mandatory.intersection(map(os.path.realpath, values.get("excluded", ()))):
        raise InputError(f"{path}: {min(both)} is in both extensions.mandatory and extensions.excluded")
    return values
