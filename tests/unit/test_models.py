import pytest

from subagent_cli.core.models import Choice, Usable, find_model

USABLE = [
    Usable(*name.split("/", 1), "")
    for name in (
        *(
            "openai/gpt-5",
            "router/gpt-5-mini",
            "router/anthropic/claude-opus-4:batch",
            "router/anthropic/claude-opus-3.5",
            "router/anthropic/claude-opus-4",
        ),
        *(
            "anthropic/claude-haiku-4-5",
            "anthropic/claude-opus-4",
            "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0",
        ),
    )
]


@pytest.mark.parametrize(
    ("name", "kind", "inherited", "found"),
    [
        ("claude-haiku-4-5", "typed", "openai", "anthropic/claude-haiku-4-5"),
        ("claude-haiku-4-5", "typed", "bedrock", "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0"),
        ("gpt-5", "typed", "router", "openai/gpt-5"),
        ("opus", "optional", "anthropic", "anthropic/claude-opus-4"),
        ("opus", "optional", "router", "router/anthropic/claude-opus-4"),
        ("sonnet", "optional", "openai", "openai/parents"),
        ("mini", "typed", "openai", "router/gpt-5-mini"),
        ("sonnet", "typed", "openai", "openai/sonnet"),
    ],
)
def test_a_bare_name_is_found_among_the_usable_models(name, kind, inherited, found):
    result = find_model([Choice(None, name, kind), Choice(inherited, "parents")], USABLE, "anthropic")
    assert (result.name, name in (result.notice or "")) == (found, found.endswith(("parents", "mini")))
