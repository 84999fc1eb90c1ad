import json
import tomllib
from pathlib import Path

import pytest
from pydantic import ValidationError

from agentguard import Gate, Policy, PolicyError, ToolSpec
from agentguard.gate.decorator import _SpecKeys
from agentguard.policy.lint import against_tools, lint
from agentguard.policy.schema.tables import ToolSettings

VERSION_1 = Path(__file__).with_name("policy-v1.toml")
TEXT = VERSION_1.read_text(encoding="utf-8")
CALLS = [
    ({"reads": "x"}, "secrets/a", "deny"),
    ({"reads": "x"}, "secrets/README.md", "allow"),
    ({"writes": "x"}, "vendor/lib/a", "deny"),
    ({"writes": "x"}, "docs/a.md", "allow"),
    ({"fetches": "x"}, "https://docs.python.org/", "allow"),
    ({"fetches": "x"}, "https://ads.python.org/", "deny"),
    ({"fetches": "x"}, "https://other.example/", "ask"),
    ({"runs": "x"}, "pytest -q && ls", "allow"),
    ({"runs": "x"}, "git commit -m x", "ask"),
    ({"runs": "x"}, "git push --force", "deny"),
]


def saved(folder, content, name="agentguard.toml"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.toml", TEXT),
        ("p.json", json.dumps(tomllib.loads(TEXT))),
        ("P.JSON", "\ufeff" + json.dumps(tomllib.loads(TEXT), indent=1).replace("\n", "\r\n")),
        ("p.toml", "\ufeff" + TEXT.replace("\n", "\r\n")),
        ("p.toml", TEXT.replace('"ask"', '"Ask"').replace('"auto"', '" AUTO "')),
        ("p.toml", TEXT.replace('["python.org"]', '["https://Python.org/"]')),
        ("p.toml", TEXT.replace('["python.org"]', '"*.python.org"')),
        ("p.toml", TEXT.replace('"vendor/"', r"'vendor\lib'")),
        ("p.toml", TEXT.replace("shell(pytest *)", "Shell( pytest * )")),
    ],
    ids=range(9),
)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, name, content):
    gate = Gate(Policy.load(saved(tmp_path, content, name)))
    assert gate.policy.workspace == str(tmp_path)
    verdicts = [
        gate.check("t", {"x": value}, spec=ToolSpec(**spec)).verdict for spec, value, _ in CALLS
    ]
    assert verdicts == [verdict for _, _, verdict in CALLS]
    assert gate.check("refund", {"amount": 250}).reason.startswith("Refunds over 100")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('mdoe = "auto"', ["`mdoe`", "`mode`"]),
        ('mode = "atuo"', ["mode:", "`auto`"]),
        ('auto_approve = ["read_only"]', ["auto_approve[0]", "`read_only_commands`"]),
        ("[netwrok]", ["`netwrok`", "`network`"]),
        ("[network]\nalow = []", ["network:", "`allow`"]),
        ('[network]\nmode = "auto"', ["top-level"]),
        ('[network]\nallow = ["co.uk"]', ["network", "public suffix"]),
        ('[categories]\ndesktop_controll = "deny"', ["categories", "`desktop_control`"]),
        ('[tools.t]\ncategory = "paymnet"', ["tools.t.category", "`payment`"]),
        ('[tools.t]\nread = "path"', ["tools.t", "`reads`"]),
        ('deny = ["shel(rm *)"]', ["deny[0]", "`shell`"]),
        ('deny = ["Bash(rm *)"]', ["`shell`"]),
        ('deny = ["rm -rf"]', ["shell(rm -rf *)"]),
        ('deny = ["shell(rm *"]', ["not a whole rule"]),
        ('deny = [".env"]', ["read(.env)"]),
        ('deny = ["secrets/"]', ["read(secrets/)"]),
        ('[paths]\ndeny = ["shell(git push *)"]', ["paths.deny", "is a rule"]),
        ('[categories]\nwrite = "deny"', ["`file_write`"]),
        ('preset = "coding"', ["`extends`"]),
        ('[rules]\ntool = "t"', ["[[rules]]"]),
        ('allow = ["shell()"]', ["names nothing"]),
        ('[paths]\ndeny = ["!x"]', ["paths", "exceptions"]),
        ('[[rules]]\ntool = "t"', ["rules[0].verdict", "required"]),
        ('[[rules]]\nverdict = "deny"', ["`tool` or `action`"]),
        ('[[rules]]\nverdict = "deny"\ntool = "t"\nwhen.n.gtt = 1', ["`gtt`", "`gt`"]),
        ('[[rules]]\nverdict = "deny"\ntool = "t"\nwhen.n.gt = "1"', ["without quotes"]),
        ('[[rules]]\nverdict = "deny"\ntool = "t"\nwhen.n.regex = "("', ["regular expression"]),
        ("[approval]\ntimeout = 0", ["approval.timeout"]),
        ('locked = ["network.unkown"]', ["locked", "`unknown`"]),
        ("version = 2", ["version 1"]),
        ('workspace = "missing"', ["workspace", "not a folder"]),
        ('extends = "codng"', ["`coding`"]),
        ('[network]\ninclude = ["none.toml"]', ["network.include", "cannot be read"]),
        ("mode = auto", ["line 1", "quotes"]),
        ("mode = \u201cauto\u201d", ["curly quotes"]),
        ('workspace = "C:\\Users"', ["backslash"]),
        ('mode = "auto"'.encode("utf-16"), ["UTF-8"]),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_way_out(tmp_path, content, words):
    with pytest.raises(PolicyError) as caught:
        Policy.load(saved(tmp_path, content))
    assert all(word in str(caught.value) for word in ["agentguard.toml", *words]), caught.value


@pytest.mark.parametrize(
    ("content", "word"),
    [('{"deny": ["a"], "deny": []}', "twice"), ("[]", "object"), ("{,}", "JSON")],
)
def test_bad_json(tmp_path, content, word):
    with pytest.raises(PolicyError, match=word):
        Policy.load(saved(tmp_path, content, "p.json"))


def test_a_secret_pasted_as_a_source_is_not_echoed():
    with pytest.raises(PolicyError) as caught:
        Policy(secrets={"a": {"source": "hunter2-hunter2", "tools": "t"}})
    assert "hunter2" not in str(caught.value)


def test_paths_start_at_the_file_and_shared_lists_lie_under_local_ones(tmp_path):
    (tmp_path / "conf").mkdir()
    saved(tmp_path, 'allow = ["a.example", "b.example"]\ndeny = ["c.example"]', "hosts.toml")
    text = 'workspace = ".."\n[network]\ninclude = "../hosts.toml"\n'
    text += 'allow = ["c.example"]\ndeny = ["b.example"]'
    gate = Gate(Policy.load(saved(tmp_path / "conf", text)))
    assert [gate.hosts.check(f"https://{h}.example").verdict for h in "abc"] == [
        "allow",
        "deny",
        "deny",
    ]
    for own in ("conf/agentguard.toml", "hosts.toml"):
        assert gate.paths.check(own, "read").allowed and not gate.paths.check(own, "write").allowed


def test_a_policy_is_frozen_and_never_discovered(tmp_path, monkeypatch):
    saved(tmp_path, 'mode = "allow_all"')
    monkeypatch.chdir(tmp_path)
    policy = Policy()
    assert (policy.mode, policy.workspace) == ("ask", str(tmp_path))
    with pytest.raises(ValidationError):
        policy.mode = "allow_all"


def test_a_tools_table_has_the_same_keys_as_a_spec():
    assert ToolSettings.model_fields.keys() == ToolSpec.__dataclass_fields__.keys()
    assert _SpecKeys.__annotations__.keys() == ToolSpec.__dataclass_fields__.keys()


@pytest.mark.parametrize(
    ("keys", "word"),
    [
        ({"auto_approve": "workspace_writes"}, "only with mode"),
        ({"allow": "t", "deny": "t"}, "never applies"),
        ({"allow": "shell(python3 *)"}, "any code"),
        ({"allow": "read(.env)"}, "boundary"),
        ({"allow": "fetch(a.example)", "network": {"unknown": "deny"}}, "boundary"),
        ({"allow": "category(payment)"}, "category is denied"),
        ({"deny": "messaging"}, "category(messaging)"),
        ({"network": {"allow": "x.a.example", "deny": "a.example"}}, "never applies"),
        ({"tools": {"t": {"category": "messaging", "verdict": "allow"}}}, "still asks"),
        ({"deny": "shell(git push)"}, "`git push *`"),
        ({"allow": "shell(pip install *)"}, "category(software_install)"),
        ({"deny": "rm"}, "`shell(rm *)`"),
        ({"observe": True}, "nothing is enforced"),
    ],
)
def test_lint(keys, word):
    (warning,) = lint(Policy(**keys))
    assert word in warning


def test_lint_leaves_a_good_policy_alone():
    assert lint(Policy.load(VERSION_1)) == []
    assert lint(Policy(mode="allow_all", locked="mode"), central=True) == []


def test_a_policy_against_real_tools():
    tools = {"refund": (None, lambda _: ["order", "amout"]), "send_email": (None, lambda _: ["to"])}
    warnings = "\n".join(against_tools(Policy.load(VERSION_1), tools))
    assert "`refund` has no spec" in warnings and "`send_email` has no spec" not in warnings
    assert "No tool matches `delete_account`" in warnings
    assert "`amount`. Did you mean `amout`?" in warnings
