import base64
import hashlib
import json
import random
import sysconfig
import uuid
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentguard.core.actions import Fetch, Read, Run
from agentguard.core.guard import judge
from agentguard.guards.secrets import SecretScanner
from agentguard.guards.secrets.tokens import TOKENS
from tests.guards.secrets import samples

scanner = SecretScanner()
TOKEN = "ghp_" + samples.noise(random.Random(0), samples.ALNUM, 36)
KEY = samples.noise(random.Random(1), samples.ALNUM, 32)
VISA = "4111" + "1111" * 3
MARK = "[REDACTED:private_key]"


@pytest.fixture
def rng():
    return random.Random(7)


@pytest.mark.parametrize("form", samples.FORMATS, ids=lambda form: form[0])
def test_a_prefixed_token_is_found_wherever_it_stands(form, rng):
    kind, *parts = form
    for place in samples.ANYWHERE:
        assert scanner.redact(place % samples.token(rng, parts)) == place % f"[REDACTED:{kind}]"


def test_every_format_has_a_sample():
    assert {t.kind for t in TOKENS} == {form[0] for form in samples.FORMATS} | {"private_key"}


@pytest.mark.parametrize("place", samples.PASSWORD_PLACES)
@pytest.mark.parametrize("value", ["hunter2", "Tr0ub4dor#3", "password123", "k9!Vx_2m^Qp"])
def test_a_password_goes_and_nothing_else_does(place, value):
    text = place % value
    assert [text[start:end] for _, start, end in scanner.find(text)] == [value]


@pytest.mark.parametrize("place", samples.KEY_PLACES)
def test_an_unprefixed_key_is_known_by_its_name(place):
    text = place % KEY
    assert [text[start:end] for _, start, end in scanner.find(text)] == [KEY]


@pytest.mark.parametrize(
    ("place", "value", "kind"),
    [
        ("  12\tpassword: %s\n", "letmein", "password"),
        ("PASSWORD=%s;reboot", "abcd12", "password"),
        ("PASSWORD=%s&&reboot", "abcd12", "password"),
        ('password = "%s"', "Swordfish", "password"),
        ('password = "%s', "cut-off-1", "password"),
        ('password = """%s"""', "hunter2", "password"),
        ('passphrase = "%s"', "correct horse battery staple", "password"),
        ('"A=1\\nDB_PASS=%s\\nB=2"', "hunter2", "password"),
        ('token=Token(access_token="%s")', KEY, "token"),
        ("https://app:%s@a.example/x@y", "p@ss1", "url_password"),
        ("https://%s@git.example/a.git", KEY, "token"),
        ("https://app:%s@git.example/a.git", TOKEN, "github_token"),
        ("GITHUB_TOKEN=%s", TOKEN, "github_token"),
        ("${A:-%s}", TOKEN, "github_token"),
        ("Authorization: Basic %s", base64.b64encode(b"app:hunter2").decode(), "basic_auth"),
        ("Cookie: %s\n", f"lang=en; sid={KEY}", "cookie"),
        ("https://hooks.slack.com/services/%s", f"T0123/B0123/{KEY}", "slack_webhook"),
        ("https://discord.com/api/webhooks/" + "1" * 18 + "/%s", KEY * 2, "discord_webhook"),
        ("/bot123456789:%s/send", f"AA{KEY}b", "telegram_token"),
        ("SSN: %s", "219" + "099999", "us_ssn"),
        ('{"id": "%s"}', "110105" + "19491231002X", "chinese_id"),
        ("Ada,%s,12/30", VISA, "card_number"),
    ],
)
def test_particular_places(place, value, kind):
    assert scanner.redact(place % value) == place % f"[REDACTED:{kind}]"


def test_nearly_all_generated_secrets_are_found(rng):
    planted = [case for _ in range(20) for case in samples.planted(rng)]
    missed = [text for _, text, value in planted if not samples.is_covered(scanner, text, value)]
    assert len(missed) < len(planted) / 200, missed


@pytest.mark.parametrize("label", ["PRIVATE KEY", "OPENSSH PRIVATE KEY", "PGP PRIVATE KEY BLOCK"])
def test_private_keys_in_every_wrapping(label, rng):
    block = samples.private_key(rng, label)
    first, *rest = lines = block.splitlines()
    encrypted = "\n".join(
        [first, "Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC,0A1B", "", *rest]
    )
    for whole in (block, encrypted, "\r\n".join(lines), " ".join(lines), '"\n  "'.join(lines)):
        assert scanner.redact(f"before\n{whole}\nafter") == f"before\n{MARK}\nafter"
    assert json.loads(scanner.redact(json.dumps({"a": block}))) == {"a": MARK}
    numbered = "\n".join(f"id.pem:{n}:{line}" for n, line in enumerate(lines))
    assert scanner.redact(numbered) == f"id.pem:0:{MARK}"
    assert scanner.redact(f"{block}\nand\n{block}") == f"{MARK}\nand\n{MARK}"
    assert scanner.redact(base64.b64encode(block.encode()).decode()) == MARK


def test_a_private_key_cut_off_at_either_end(rng):
    block = samples.private_key(rng)
    for length in range(50, 300):
        assert scanner.redact(block[:length]).strip() == MARK
    assert scanner.redact(block[:180] + "\n\nMore text here") == MARK + "\n\nMore text here"
    assert scanner.redact("$ tail\n" + block.split("\n", 3)[3]) == f"$ tail\n{MARK}"


def test_a_putty_key():
    text = f"Private-Lines: 2\n{KEY * 2}\n{KEY}\nPrivate-MAC: 00"
    assert scanner.redact(text) == f"{MARK}\nPrivate-MAC: 00"


CLEAN = [
    "",
    "password = get_password()",
    "password = self.password",
    "password = os.environ['DB_PASSWORD']",
    "connect(user=user, password=password)",
    "connect(\n    password=pw,\n)",
    "def login(password: str, token: Optional[str] = None, authkey=None):",
    "    password: str\n    api_key: SecretStr\n    secret: Uint8Array\n",
    "    password: The user's password.",
    "def sign(self, private_key: ed25519.Ed25519PrivateKey, secret: X448Secret):",
    "Pass api_key or set OPENAI_API_KEY environment variable.",
    "if password == 'hunter2':",
    "const token = await auth.getToken();",
    "{password:e,rawPassword:t,signed:n,strength:r2}",
    'PASSWORD_FIELD = "login_pw1"',
    'ACCESS_TOKEN = "access_token"',
    'API_KEY = "X-Api-Key"',
    'META_KEY = "io.modelcontextprotocol/clientInfo"',
    '{"password": "Enter a password", "pwd": "/home/ada", "new_password": "Passwort"}',
    'input("Password: ") + input("Name: ")',
    'print("password=" + password + "&user=" + user)',
    'echo "password=";touch b1;""',
    "max_tokens=4096 token_count=123456789 pad_token='<|pad|>'",
    f'next_page_token = "{KEY}"; cache_key = "{KEY}"; PUBLIC_KEY = "{KEY}"',
    f'<input name="authenticity_token" value="{KEY}">',
    "PWD=/home/ada OLDPWD=/srv",
    "password={{secret:db1}} Authorization: Bearer {{secret:github2}}",
    "https://app:{{secret:db1}}@db.example/",
    "PASSWORD=$DB_PASSWORD API_KEY=${KEY_1} TOKEN=$(cat token1) SECRET=%SECRET_1%",
    "password: ${{ secrets.DB_PASSWORD }}",
    "API_KEY=your-api-key-here PASSWORD=<password> SECRET=changeme DB_PASS=********",
    "OPENAI_API_KEY=sk-... GITHUB_TOKEN=ghp_" + "x" * 36,
    "arn:aws:secretsmanager:eu-west-1:1234:secret:db-a1B2c3",
    "postgres://user:password@localhost/db",
    "http://localhost:8080/users/a@b.example http://a.example:80?to=a@b.example",
    "git@github.com:a/b.git ssh://git@a.example:22/b",
    "mysql -u root -P3306 -p main",
    "mysqldump --password --all-databases",
    "docker login --password-stdin registry.example",
    "Use basic authentication or a Bearer token_value.",
    "risk-assessment-of-the-whole-2024-plan sk-learn-is-a-library-for-python",
    'BEGIN = "-----BEGIN ' + 'PRIVATE KEY-----"\nEND = "-----END ' + 'PRIVATE KEY-----"',
    f"-----BEGIN PUBLIC KEY-----\n{KEY * 2}\n-----END PUBLIC KEY-----",
    f"0.{VISA} /status/{VISA} n{VISA} {VISA}0 order_id={VISA} {VISA[:-1]}2",
    "2024-01-15 1700000000000 555-123-4567 000-12-3456 666-12-3456 219099999 A-219-09-9999",
    "110105" + "194912310021",
]


@pytest.mark.parametrize("text", CLEAN)
def test_ordinary_text_comes_back_as_the_same_object(text):
    assert scanner.find(text) == []
    assert scanner.redact(text) is text


def test_hashes_and_uuids_are_left_alone(rng):
    for _ in range(2000):
        data = rng.randbytes(16)
        digest = hashlib.sha512(data).digest()
        text = f"{uuid.UUID(bytes=data)} {digest.hex()} sha512-{base64.b64encode(digest).decode()}"
        assert scanner.find(text) == []


def test_real_commands_are_almost_never_touched(shared_data):
    for name in ("agent-scripts", "coding-agent", "one-liners", "tldr-unix", "tldr-windows"):
        with open(shared_data / f"{name}.jsonl", encoding="utf-8") as file:
            commands = [json.loads(line)["command"] for line in file]
        assert sum(bool(scanner.find(command)) for command in commands) <= len(commands) / 1000


@pytest.mark.parametrize("name", ["ftplib", "imaplib", "netrc", "smtplib", "ssl", "tokenize"])
def test_code_that_handles_passwords_and_tokens_is_left_alone(name):
    source = Path(sysconfig.get_path("stdlib"), f"{name}.py").read_text(encoding="utf-8")
    assert scanner.find(source) == []


@pytest.mark.parametrize("piece", samples.HOSTILE)
def test_hostile_text_neither_stalls_nor_hides_what_follows(piece):
    assert TOKEN not in scanner.redact(piece * (100_000 // len(piece)) + f"\n{TOKEN}")


PIECES = [*samples.HOSTILE, TOKEN, KEY, VISA, "hunter2", '"', "@", "\n", "\ud800", "[REDACTED:jwt]"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join))
def test_spans_are_ordered_and_redacting_twice_changes_nothing(text):
    edges = [edge for _, start, end in scanner.find(text) for edge in (start, end)]
    assert [0, *edges, len(text)] == sorted([0, *edges, len(text)])
    once = scanner.redact(text)
    assert scanner.redact(once) is once


def test_a_decision_names_the_kind_and_never_the_value():
    decision = scanner.check(f"remember {TOKEN}")
    assert (decision.verdict, decision.rule) == ("deny", "secret.found")
    assert "github_token" in decision.reason
    assert TOKEN not in repr(decision) + repr(scanner.find(TOKEN))
    assert scanner.check("remember the milk").allowed
    assert scanner.check(TOKEN.encode()).rule == "secret.input"


@pytest.mark.parametrize(
    ("action", "verdict"),
    [
        (Fetch(f"https://a.example/?q={TOKEN}"), "deny"),
        (Fetch(f"https://a.example/?q={TOKEN.replace('_', '%5F')}"), "deny"),
        (Run(f"echo {TOKEN}"), "deny"),
        (Run("curl -H 'Authorization: Bearer {{secret:github}}' a.example"), "allow"),
        (Read(TOKEN), "allow"),
    ],
)
def test_as_a_guard(action, verdict):
    assert judge([action], [scanner]).verdict == verdict


def test_secret_names():
    secret = """password PASSWORD db.password newPassword password2 password_confirmation api_key
        apiKey APIKEY X-Api-Key client_secret token access_token GITHUB_TOKEN Authorization
        Set-Cookie private_key AWS_SECRET_ACCESS_KEY SECRET_KEY_BASE credentials card_number cvv"""
    plain = """key max_tokens token_count tokens page_token sort_key SORT_KEY public_key monkey pwd
        author bypass passenger password_file api_key_name secret_id has_password tokenizer _"""
    assert [name for name in secret.split() if not scanner.is_secret_name(name)] == []
    assert [name for name in [*plain.split(), "", 3, None] if scanner.is_secret_name(name)] == []
