import json

import pytest

from subagent_cli.parent.mcp.catalog import TOOLS
from subagent_cli.parent.mcp.results import page, size


def test_the_tools_are_few_short_and_marked():
    assert {tool.name for tool in TOOLS if tool.annotations.read_only_hint} == {
        "wait",
        "status",
        "list",
        "logs",
        "diff",
    }
    assert len(json.dumps([tool.model_dump(by_alias=True, exclude_none=True) for tool in TOOLS])) < 7000


@pytest.mark.parametrize("text", ["a" * 500, '日本\n"\x00' * 100, "\U0001f600" * 200, ""])
def test_pages_fit_and_make_up_the_whole(text):
    pieces, offset = [], 0
    while offset is not None:
        piece, offset = page(text, offset, 100)
        pieces.append(piece)
    assert ("".join(pieces), max(map(size, pieces)) <= 100) == (text, True)
