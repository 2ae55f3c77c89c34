import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from subagent_cli.roles.frontmatter import read_block
from subagent_cli.roles.role import read_role

WORDS = st.text(st.sampled_from("abc xyz  :#,'\"-[]\\\né日"), max_size=120)
KEYS = ("name", "model", "tools", "skills", "description")


@given(
    st.fixed_dictionaries(
        {},
        optional={key: WORDS | st.lists(WORDS, max_size=4) for key in KEYS[:-1]}
        | {"description": WORDS, "other": st.dictionaries(st.sampled_from(KEYS), WORDS)},
    ).filter(bool),
    st.sampled_from([None, '"', "'", "|", ">"]),
    st.sampled_from([False, None]),
    st.booleans(),
)
def test_the_reader_agrees_with_pyyaml_on_yaml(values, style, flow, unicode):
    class Dumper(yaml.SafeDumper):
        def represent_str(self, text):
            return self.represent_scalar("tag:yaml.org,2002:str", text, None if text in (*KEYS, "other") else style)

    Dumper.add_representer(str, Dumper.represent_str)
    parts = [
        yaml.dump({key: value}, Dumper=Dumper, default_flow_style=False, allow_unicode=unicode)
        for key, value in values.items()
    ]
    if flow is None:
        parts = [
            f"{key}: {yaml.dump(value, default_flow_style=True, width=999)}" if isinstance(value, list) else part
            for part, (key, value) in zip(parts, values.items(), strict=True)
        ]
    text = "".join(part.removesuffix("...\n") for part in parts)
    try:
        expected = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError:
        return

    def trimmed(value):
        return value.strip() if isinstance(value, str) else [each.strip() for each in value]

    found = read_block(text.split("\n")[:-1], KEYS)
    assert {key: trimmed(value) for key, value in found.items()} == {
        key: trimmed(value) for key, value in expected.items() if key in KEYS
    }


def read(tmp_path, block):
    path = tmp_path / "sample.md"
    path.write_text(f"---\n{block}\n---\nThe body.\n")
    return read_role(str(path), "user")


@pytest.mark.parametrize(
    ("block", "wanted"),
    [
        ("tools: Read, Glob, LS, WebSearch, Bash(git log:*, read)", {"tools": ["read", "find", "ls"]}),
        ("tools:", {"tools": []}),
        ("disallowedTools: mcp__hub", {"exclude_tools": ["mcp__hub", "mcp__hub__*"]}),
        (
            "description: a\nContext: b\nprose\nCheck: rm x\ntools: ls",
            {"description": "a Context: b prose Check: rm x", "check": None, "tools": ["ls"]},
        ),
        ("description: a <example>\nuser: hi\n</example>\ntools: ls", {"tools": ["ls"]}),
        ("description: a\n<example>\ntools: ls\nexample: <example>b</example>", {"tools": ["ls"]}),
        ("tools: none", {"tools": []}),
        ("tools: WebSearch", {"tools": []}),
        ("tools: '*'", {"tools": None}),
        ("tools:\n- read # why\n- 'ls'", {"tools": ["read", "ls"]}),
        ("tools: [read, bash]\ndisallowedTools: Bash(rm:*)", {"tools": ["read"]}),
        ("deny-tools: Write\nexcludeTools: [edit]", {"tools": None, "exclude_tools": ["write", "edit"]}),
        ("model: a/b:high", {"model": "a/b", "thinking": "high"}),
        ("model: inherit\nthinking: false", {"model": None, "thinking": "off"}),
        ("effort: low\nsystem-prompt: replace", {"thinking": "low", "prompt_mode": "replace"}),
        ("maxTurns: 0\ntimeoutMs: 1500\nmax_cost: 0.5", {"max_steps": None, "max_time": 1.5, "max_cost": 0.5}),
        ("tools: read, mcpScript, WebFetch", {"tools": ["read", "mcpScript"]}),
        ("tools:\n  write: false\n  bash: true", {"tools": None, "exclude_tools": ["write"]}),
        ("tools: {glob: true, edit: false}", {"tools": ["read", "bash", "write", "find"]}),
        ('tools:\n  "*": false\n  read: true # all it needs', {"tools": ["read"]}),
        ("permission: {edit: deny}", {"tools": None, "exclude_tools": ["edit", "write"]}),
        (
            'permission: {"edit":"deny", bash: {"git *": allow, "*": ask}}',
            {"exclude_tools": ["edit", "write"], "ask": ["bash"]},
        ),
        (
            'permission:\n  bash:\n    "*": allow\n    git push: deny # never\n  edit: ask',
            {"exclude_tools": ["bash"], "ask": ["edit", "write"]},
        ),
        ('tools: read, bash\npermission:\n  "*": deny\n  read: allow', {"tools": ["read"]}),
        ("readonly: true\ntools: read, edit", {"tools": ["read"]}),
        ("permission: deny", {"tools": []}),
        ("permission: allow\npermissionMode: acceptEdits", {"tools": None, "exclude_tools": [], "warnings": []}),
        ("permissions:\n  allow: [Read]\n  deny:\n  - Bash(rm -rf:*)\n  - Write", {"exclude_tools": ["bash", "write"]}),
        ("permissionMode: plan", {"tools": ["read", "grep", "find", "ls", "git_read"]}),
        ("permissionMode: 'plan'\ntools: Read, Bash, Write", {"tools": ["read"]}),
        ("permission: {external_directory: deny}\nsandbox: true", {"exclude_tools": []}),
        ("isolated: true", {"extensions": [], "skills": []}),
        ("extensions: false\nskills: a, b", {"extensions": [], "skills": ["a", "b"]}),
        ("isolation: worktree\ndefaultContext: fork", {"worktree": True, "fork": True}),
        (
            "description: When: see #4\n\n<example>\nuser: hi\ntools: Bash\n</example>\ntools: Read",
            {"description": "When: see #4\n<example> user: hi tools: Bash </example>", "tools": ["read"]},
        ),
    ],
)
def test_spellings(tmp_path, block, wanted):
    role = read(tmp_path, block)
    assert (role.error, role.name, role.instructions) == (None, "sample", "The body.")
    assert {key: getattr(role, key) for key in wanted} == wanted


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        ("name: a\ntools read", "line 3"),
        ("tools: [read", "closing"),
        ("tools: read\ntools: bash", "twice"),
        ("tools:\n  write: maybe", "table"),
        pytest.param("tools:\n" + "- " * 3000 + "x", "cannot hold a list", id="deep"),
        ("description: a\n tools: read", "indented"),
        ("color: red\n tools: read", "indented"),
        ("tools: '*, !bash'", "exclude_tools"),
        ("permission: {edit: never}", "allow, ask, deny"),
        ("permission: {external_directory: deny}", "sandbox: true"),
        ("hooks:\n  PreToolUse:\n  - matcher: Bash", "runs no `hooks`"),
        ("max_steps: many", "max_steps"),
        ("thinking: hard", "thinking"),
        ("description: " + "x" * 2**20, "1 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_what_could_be_misread_is_an_error(tmp_path, block, cause):
    assert cause in read(tmp_path, block).error
