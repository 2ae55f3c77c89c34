import pytest

from subagent_cli.core.calls import unforged


@pytest.mark.parametrize("line", ["## abc123 x", "  ##\tabc123", "\u200b## \u200babc123", "##abc123"])
@pytest.mark.parametrize("before", ["", "a\n", "a\r", "a\u2028"])
def test_each_spelling_of_a_heading_is_marked(before, line):
    assert unforged(before + line) == f"{before}\\{line}"
