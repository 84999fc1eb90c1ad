"""Made-up secrets in their issuers' formats, and the places where secrets turn up."""

import base64
import json
import string
from itertools import pairwise

ALNUM = string.ascii_letters + string.digits
URLSAFE = ALNUM + "-_"
BASE64 = ALNUM + "+/"
HEX = "0123456789abcdef"
BASE32 = string.ascii_uppercase + "234567"

# Each part is literal text, or an alphabet and a length.
FORMATS = [
    ("adobe_secret", "p8e-", (ALNUM, 32)),
    ("airtable_token", "pat", (ALNUM, 14), ".", (HEX, 64)),
    ("artifactory_token", "AKCp", (ALNUM, 69)),
    ("aws_bedrock_key", "bedrock-api-key-YmVkcm9jay5hbWF6b25hd3MuY29t", (BASE64, 300)),
    ("azure_key", (ALNUM, 52), "JQQJ99", (ALNUM, 26)),
    ("azure_secret", (ALNUM, 3), "8Q~", (URLSAFE, 34)),
    ("brevo_key", "xkeysib-", (HEX, 64), "-", (ALNUM, 16)),
    ("circleci_token", "CCIPAT_", (ALNUM, 22), "_", (HEX, 40)),
    ("clojars_token", "CLOJARS_", (HEX, 60)),
    ("cloudflare_key", "v1.0-", (HEX, 24), "-", (HEX, 146)),
    ("discord_token", "MT", (ALNUM, 24), ".G", (URLSAFE, 5), ".", (URLSAFE, 38)),
    ("dropbox_token", "sl.", (URLSAFE, 135)),
    ("dynatrace_token", "dt0c01.", (BASE32, 24), ".", (BASE32, 64)),
    ("facebook_token", "EAAM", (ALNUM, 180)),
    ("figma_token", "figd_", (URLSAFE, 40)),
    ("fly_token", "fo1_", (URLSAFE, 43)),
    ("gitlab_token", "glpat-", (URLSAFE, 40), ".", (HEX, 9)),
    ("gitlab_token", "gloas-", (HEX, 64)),
    ("google_key", "AQ.", (URLSAFE, 50)),
    ("google_token", "1//0", (URLSAFE, 99)),
    ("heroku_key", "HRKU-AA", (URLSAFE, 58)),
    ("hubspot_token", "pat-na1-", (HEX, 8), "-0a1b-2c3d-4e5f-", (HEX, 12)),
    ("mailchimp_key", (HEX, 32), "-us14"),
    ("mailgun_key", "key-", (HEX, 32)),
    ("mapbox_token", "sk.eyJ", (ALNUM, 60), ".", (URLSAFE, 22)),
    ("netlify_token", "nfp_", (ALNUM, 36)),
    ("newrelic_key", "NRAK-", (BASE32, 27)),
    ("nvidia_key", "nvapi-", (URLSAFE, 64)),
    ("onepassword_key", "A3-", (BASE32, 6), "-", (BASE32, 11), *("-", (BASE32, 5)) * 3),
    ("openshift_token", "sha256~", (URLSAFE, 43)),
    ("planetscale_token", "pscale_pw_", (URLSAFE, 43)),
    ("prefect_key", "pnu_", (ALNUM, 36)),
    ("pulumi_token", "pul-", (HEX, 40)),
    ("sonar_token", "squ_", (HEX, 40)),
    ("sourcegraph_token", "sgp_", (HEX, 16), "_", (HEX, 40)),
    ("square_token", "EAAA", (ALNUM, 60)),
    ("terraform_token", (ALNUM, 14), ".atlasv1.", (ALNUM, 67)),
    ("twilio_key", "SK", (HEX, 32)),
    ("typeform_token", "tfp_", (ALNUM, 44), "_", (ALNUM, 14)),
    ("age_key", "AGE-SECRET-KEY-1", (BASE32, 58)),
    ("alibaba_key", "LTAI", (ALNUM, 20)),
    ("anthropic_key", "sk-ant-api03-", (URLSAFE, 93), "AA"),
    ("api_key", "sk-", (ALNUM, 48)),
    ("api_key", "sk-", (HEX, 32)),
    ("atlassian_token", "ATATT3", (URLSAFE, 177), "=", (HEX, 8)),
    ("aws_access_key", "AKIA", (BASE32, 16)),
    ("aws_access_key", "ASIA", (BASE32, 16)),
    ("aws_bedrock_key", "ABSKQmVkcm9ja0FQSUtleS", (BASE64, 118), "="),
    ("databricks_token", "dapi", (HEX, 32)),
    ("digitalocean_token", "dop_v1_", (HEX, 64)),
    ("docker_token", "dckr_pat_", (URLSAFE, 27)),
    ("doppler_token", "dp.st.dev.", (ALNUM, 43)),
    ("github_token", "ghp_", (ALNUM, 36)),
    ("github_token", "github_pat_", (ALNUM, 22), "_", (ALNUM, 59)),
    ("gitlab_token", "glpat-", (URLSAFE, 20)),
    ("google_key", "AIza", (URLSAFE, 35)),
    ("google_token", "ya29.", (URLSAFE, 160)),
    ("grafana_token", "glsa_", (ALNUM, 32), "_", (HEX, 8)),
    ("groq_key", "gsk_", (ALNUM, 52)),
    ("huggingface_token", "hf_", (string.ascii_letters, 34)),
    ("jwt", "eyJhbGciOiJIUzI1NiJ9", ".eyJ", (URLSAFE, 60), ".", (URLSAFE, 43)),
    ("langsmith_key", "lsv2_pt_", (HEX, 32), "_", (HEX, 10)),
    ("linear_key", "lin_api_", (ALNUM, 40)),
    ("notion_token", "ntn_", (ALNUM, 46)),
    ("npm_token", "npm_", (ALNUM, 36)),
    ("onepassword_token", "ops_eyJ", (ALNUM, 300)),
    ("openai_key", "sk-proj-", (URLSAFE, 156)),
    ("openrouter_key", "sk-or-v1-", (HEX, 64)),
    ("perplexity_key", "pplx-", (ALNUM, 48)),
    ("pinecone_key", "pcsk_", (ALNUM, 6), "_", (ALNUM, 63)),
    ("postman_key", "PMAK-", (HEX, 24), "-", (HEX, 34)),
    ("pypi_token", "pypi-AgE", (URLSAFE, 150)),
    ("replicate_token", "r8_", (ALNUM, 37)),
    ("rubygems_key", "rubygems_", (HEX, 48)),
    ("sendgrid_key", "SG.", (URLSAFE, 22), ".", (URLSAFE, 43)),
    ("sentry_token", "sntryu_", (HEX, 64)),
    ("shopify_token", "shpat_", (HEX, 32)),
    ("slack_token", "xoxb-", (string.digits, 12), "-", (string.digits, 13), "-", (ALNUM, 24)),
    ("square_token", "sq0atp-", (URLSAFE, 22)),
    ("stripe_key", "sk_live_", (ALNUM, 24)),
    ("supabase_key", "sbp_", (HEX, 40)),
    ("tailscale_key", "tskey-auth-", (ALNUM, 17), "-", (ALNUM, 32)),
    ("tavily_key", "tvly-", (ALNUM, 32)),
    ("vault_token", "hvs.", (ALNUM, 24)),
    ("xai_key", "xai-", (ALNUM, 80)),
]
ANYWHERE = [
    "%s",
    "Use %s for now",
    "x = '%s'",
    '{"note": "one\\n%s\\ntwo"}',
    "https://a.example/?q=%s&b=1",
    "q%%3D%s ",
    "\x1b[31m%s\x1b[0m",
    "İß密钥是%s。",
]
PASSWORD_PLACES = [
    "DB_PASSWORD=%s",
    "export PGPASSWORD='%s'",
    'password = "%s"',
    'password: str = "%s"',
    'connect(user="app", passwd="%s")',
    'settings["PASSWORD"] = "%s"',
    '{"user": "app", "password": "%s"}',
    '"{\\"password\\": \\"%s\\"}"',
    "db:\n  password: %s\n  port: 5432",
    "[db]\r\npassword = %s\r\n",
    "spring.datasource.password=%s",
    "'password' => '%s',",
    'dbPassword := "%s"',
    "<password>%s</password>",
    '<add key="SmtpPassword" value="%s"/>',
    "- name: DB_PASSWORD\n  value: %s\n",
    "ENV ADMIN_PASSWORD %s",
    "Server=db;Uid=app;Pwd=%s;Database=main",
    "tool --password %s --verbose",
    "tool --db-password=%s",
    "postgres://app:%s@db.example/main",
    "redis://:%s@cache.example:6379",
    "curl -s -u 'app:%s' https://a.example",
    "mysql -u root -p'%s' main",
    "sshpass -p '%s' ssh a.example",
    "docker login -u app -p '%s'",
    "machine a.example login app password %s",
    "CREATE USER app IDENTIFIED BY '%s';",
    "\x1b[1mPassword:\x1b[22m %s\x1b[0m",
    '"\\u001b[36mDB_PASSWORD\\u001b[0m=%s\\u001b[0m"',
    "**Password**: `%s`",
    "DB\\_PASSWORD=%s",
    "<b>Password:</b> %s<br>",
    "{&quot;password&quot;: &quot;%s&quot;}",
    "密码\uff1a%s",
    "Kennwort: %s",
    '{"name": "DB_PASSWORD", "type": "plain", "value": "%s"}',
    '[{"Value": "%s", "Key": "/prod/db/password"}, {"Value": "on", "Key": "debug"}]',
    '{"Name": "/prod/db", "Type": "SecureString", "Value": "%s"}',
    "<property><name>db.password</name><value>%s</value></property>",
    'variable "db_password" {\n  type = string\n  default = "%s"\n}',
    "db_password:\n  description: Main\n  default: %s\n",
    "kind: Secret\nmetadata:\n  name: main\nstringData:\n  db: %s\ntype: Opaque",
    "password: |\n  %s\n",
    'PASSWORD = (\n    "%s"\n)',
    'process.env.DB_PASSWORD ?? "%s"',
    'os.getenv("DB_PASSWORD", "%s")',
    "${DB_PASSWORD:-%s}",
    "redis-cli -h db -a '%s' ping",
    "sqlcmd -U sa -P '%s'",
    "id,password,role\n1,%s,admin\n",
    '<entry key="password">%s</entry>',
    '<input type="password" value="%s">',
    'requests.get(url, auth=("app", "%s"))',
    'config.setPassword("%s");',
    "password = <<EOT\n%s\nEOT",
    "echo '%s' | docker login -u app --password-stdin",
    "app:%s@tcp(db:3306)/main",
    "ALTER ROLE app WITH PASSWORD '%s';",
]
KEY_PLACES = [
    "API_KEY=%s",
    "STRIPE_KEY=%s",
    "aws_secret_access_key = %s",
    'SECRET_KEY = "%s"',
    '{"clientSecret":"%s"}',
    "token: %s",
    "//registry.example/:_authToken=%s",
    'os.environ.setdefault("SERVICE_TOKEN", "%s")',
    "https://a.example/v1?access_token=%s&page=2",
    "tool --api-key %s",
    "GITLAB_PAT=%s",
    "API_KEY_SEARCH=%s",
    "Your API key: %s",
    "The API key is %s.",
    "API key\n\n%s\n",
    "client-key-data: %s",
    "api_key:\n  %s\nregion: eu",
    "NAME        VALUE\nAPI_TOKEN   %s\n",
    "| `JWT_SECRET` | `%s` |",
    "\u2502 API_KEY \u2502 %s \u2502",
    "<tr><td>API_KEY</td><td>%s</td></tr>",
    "<key>ApiKey</key>\n<string>%s</string>",
    " id | api_key | plan\n----+---------+-----\n  1 | %s | free\n",
    "USER   ACCESS TOKEN   PLAN\nann    %s   free\n",
    "curl -H 'X-Api-Key: %s' https://a.example",
    "Authorization: Bearer %s",
    '{"Authorization": "token %s"}',
]


def noise(rng, alphabet, length):
    return "".join(rng.choices(alphabet, k=length))


def token(rng, parts):
    return "".join(part if isinstance(part, str) else noise(rng, *part) for part in parts)


def password(rng):
    """As a person would choose it, or as a password manager would."""
    if rng.random() < 0.5:
        word = rng.choice(["Summer", "dragon", "Tr0ub4dor", "blueHorse", "hunter", "Falcon"])
        return f"{word}{rng.randrange(10, 3000)}{rng.choice(['', '!', '#', '$'])}"
    return noise(rng, ALNUM + "!#%^*_-", rng.randrange(12, 25))


def key(rng):
    return noise(rng, rng.choice([HEX, ALNUM, URLSAFE, BASE64]), rng.choice([24, 32, 40, 64]))


def card(rng):
    prefix, length = rng.choice(
        [("4", 16), ("51", 16), ("2221", 16), ("37", 15), ("6011", 16), ("62", 16), ("3530", 16)]
    )
    body = prefix + noise(rng, string.digits, length - len(prefix) - 1)
    doubled = str.maketrans("0123456789", "0246813579")
    total = sum(map(int, body[::-2].translate(doubled) + body[-2::-2]))
    number = body + str(-total % 10)
    cuts = (0, 4, 10, 15) if length == 15 else (0, 4, 8, 12, 16)
    groups = (number[start:end] for start, end in pairwise(cuts))
    return rng.choice(["", " ", "-"]).join(groups)


def ssn(rng):
    return f"{rng.randrange(1, 666):03}-{rng.randrange(1, 100):02}-{rng.randrange(1, 10000):04}"


def chinese_id(rng):
    born = f"{rng.randrange(1940, 2020)}{rng.randrange(1, 13):02}{rng.randrange(1, 29):02}"
    body = rng.choice(["110105", "440304", "510107"]) + born + noise(rng, string.digits, 3)
    weights = (7, 9, 10, 5, 8, 4, 2, 1, 6, 3, 7, 9, 10, 5, 8, 4, 2)
    return body + "10X98765432"[sum(int(d) * w for d, w in zip(body, weights, strict=True)) % 11]


def private_key(rng, label="RSA PRIVATE KEY"):
    body = base64.b64encode(rng.randbytes(rng.randrange(300, 700))).decode()
    lines = [body[index : index + 64] for index in range(0, len(body), 64)]
    return "\n".join([f"-----BEGIN {label}-----", *lines, f"-----END {label}-----"])


def planted(rng):
    """One of each format and place, as (group, text, the secret in it)."""
    for _, *parts in FORMATS:
        value = token(rng, parts)
        yield "prefixed tokens", rng.choice(ANYWHERE) % value, value
    for group, make, places in [
        ("passwords", password, PASSWORD_PLACES),
        ("unprefixed keys", key, KEY_PLACES),
        ("card numbers", card, ANYWHERE),
        ("US SSNs", ssn, ANYWHERE),
        ("Chinese ids", chinese_id, ANYWHERE),
    ]:
        for place in places:
            value = make(rng)
            yield group, place % value, value
    block = private_key(rng)
    for text in (block, json.dumps(block), block[:250]):
        yield "private keys", text, block.splitlines()[2]


def is_covered(scanner, text, value):
    start = text.rindex(value)
    return any(s.start <= start and start + len(value) <= s.end for s in scanner.find(text))


# Repeated, each of these keeps some pattern starting again and never finishing.
HOSTILE = [
    'a', '0', '0000 ', '0000-', 'eyJ-', 'sk-', 'AKIA-', 'SG.aaaaaaaaaaaaaaaaaaaaaa', 'key', 'pass',
    'password=', 'password=(', "password='", 'password=\\"', 'token=a,', 'secret: ', 'password=x&',
    'password="{{', '://', '://a:', '://a:@', 'bearer ', 'basic ', 'curl ', 'mysql ', 'a login ',
    'cookie: a=b; ', 'hooks/', 'private-lines: 1 ', '-----BEGIN ' + 'PRIVATE KEY-----\n',
    '-----END ' + 'PRIVATE KEY-----\n', 'password=hunter22 ', 'a,password\n', 'a,password,',
    '| token ', 'name: password\n', 'password:\n a: ', '"password": {', 'kind: Secret\ndata:\n ',
    '\x1b[0m', '**a', '</td><td>', '\\_', '4111111111111111 ', 'Q~aaaaaaaaaaaaaaaaaaaa1 ',
    'password is ', 'redis-cli ', 'password  ', '\\n', ' ', 'é',
]  # fmt: skip
