from subagent_cli.core.names import name_for


def test_a_long_or_odd_item_gets_a_name_of_its_own():
    items = [f"{first}/{'folder/' * 12}file.py" for first in "ab"] + ["a\nb", "a_b", "a ", "a"]
    found = [name_for(task, item) for task in ("t", "t" * 64, "t" * 63) for item in items]
    assert len(set(found)) == len(found)
    assert all(len(name) <= 64 and name.isprintable() and name == name.strip() for name in found)
    assert "/file.py-" in found[0]
