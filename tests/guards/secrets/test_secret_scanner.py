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
from agentguard.guards.secrets.tokens import TOKENS, UNPREFIXED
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
    kinds = {form[0] for form in (*TOKENS, *UNPREFIXED)} - {"private_key", "telegram_token"}
    assert kinds == {form[0] for form in samples.FORMATS}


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
    '"@inquirer/password": "^4.0.1", "secret": "~1.2.x", "auth-token": ">=1.0.0 <3.0.0 || 4.x"',
    'rpassword = "7.3.1"\nkeyring-secret = "0.1.0-beta.2"\n"password": "workspace:*"',
    "  '@inquirer/password': 4.0.1(@types/node@22.1.0)\n  api-key: 1.0.0rc1\n",
    "'password' => 'required|string|min:8', 'new_password' => 'nullable|confirmed'",
    'password: required|min:8\nPassword string `validate:"required,min=8"`',
    'password: "^(?=.*[a-z])(?=.*\\d).{8,}$"',
    "secret: my-tls-cert\nclient_secret: k8s-oidc-v2\n",
    "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n      key: password\n"
    "- name: A\n  value: abc123xyz",
    '[{"name": "password", "type": "text"}, {"name": "plan", "value": "gold2024"}]',
    "| password | varchar(255) |\n| address1 | text |\n| api_key | 2024-05-01T10:00:00Z |",
    "NAME          TYPE     DATA\ndb-password   Opaque   1\napi-token     Opaque   2\n",
    "password:\n  minLength: 8\nsecret:\n  secretName: tls2024\n",
    "The password is required. The password is base64url. Password sha256",
    '__all__ = [\n    "Ed25519PrivateKey",\n    "Ed25519PublicKey",\n]',
    '<button name="remindPassword"><span>Absenden</span></button>',
    "docker run -p 27017:27017 mongo -p 27017",
    "def f(**kwargs): return a**password\n",
    "DE89 6507 9729 4730 5129 00; 0,5528437485197459;x; 5528437485197459,50",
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
    assert TOKEN not in scanner.redact(piece * (40_000 // len(piece)) + f"\n{TOKEN}")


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


@pytest.mark.parametrize(
    "place",
    [
        '{"order": "%s"}',
        "trace=%s",
        "Invoice %s is paid",
        "ref,total\n%s,3",
        "#%s",
        "<sku>%s</sku>",
    ],
)
def test_a_long_id_is_no_card(place):
    assert scanner.find(place % VISA) == []


def test_ids_among_their_like_are_no_cards_and_cards_among_theirs_are(rng):
    ids = "\n".join(str(rng.randrange(10**15, 10**16)) for _ in range(2000))
    assert scanner.find(ids) == []
    assert len(scanner.find("\n".join(samples.card(rng) for _ in range(50)))) == 50
    assert len(scanner.find(f"id,card\n7,{VISA}\n")) == 1


def test_escapes_and_colour_codes_inside_a_token_go_with_it():
    escaped, coloured = TOKEN.replace("_", "\\_"), f"{TOKEN[:9]}\x1b[01;31m\x1b[K{TOKEN[9:]}"
    for text in (escaped, coloured, f"{TOKEN[:9]}<b>{TOKEN[9:]}", f"{TOKEN[:9]}\u200b{TOKEN[9:]}"):
        assert scanner.redact(f"a\x1b[1m{text}</b> b") == "a\x1b[1m[REDACTED:github_token]</b> b"


def test_an_encoded_image_is_left_alone(rng):
    noise = samples.noise(rng, samples.ALNUM, 60)
    assert scanner.find(f"data:image/png;base64,{noise}/AKIA{'QB' * 8}+{noise}") == []


def test_a_signed_url_and_a_very_long_value():
    assert KEY not in scanner.redact(f"https://a.example/f?sv=2024&sig={KEY * 2}%3D&sp=r")
    assert KEY not in scanner.redact(f"https://a.example/f?X-Amz-Signature={KEY * 2}")
    assert KEY not in scanner.redact(f'secret = "{KEY * 500}"')
