import pytest

from subagent_cli.system.local_paths import without_local_paths


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("PATH=$PATH:/usr/local/bin make", "PATH=$PATH:bin make"),
        ("-L/usr/lib and -I~/include", "-Llib and -Iinclude"),
        ("see HOME/My Documents/a client/notes.txt now", "see notes.txt now"),
        ("file://HOME/x.html, in HOME", "x.html, in ~"),
        ("https://a.b/usr/lib, /api/rates, src/usr/nonesuch, and/or 1/2 >/dev/null", None),
    ],
)
def test_only_a_files_name_is_left(tmp_path, text, wanted):
    (tmp_path / "My Documents/a client").mkdir(parents=True)
    assert without_local_paths(text.replace("HOME", str(tmp_path)), str(tmp_path)) == (wanted or text)
