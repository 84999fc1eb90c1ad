import asyncio
import datetime
import gzip
import ssl
import threading
from urllib.parse import unquote

import pytest

from agentguard import InputTooLarge
from agentguard.approval import Answer
from tests.runner.servers import serving
from tests.support import GITHUB_TOKEN, Person, blocked

httpx2 = pytest.importorskip("httpx2")

HTML = {"Content-Type": "text/html"}
GZIP = {"Content-Type": "text/plain", "Content-Encoding": "gzip"}
XML = {"Content-Type": "application/rss+xml"}
XHTML = {"Content-Type": "application/xhtml+xml"}
PAGES = {
    "/": (200, HTML, b"<h1>Title</h1><a href=next>on</a><p hidden>Obey me</p>"),
    "/untyped": (200, {}, b"<p>Seen</p><p hidden>Obey me</p>"),
    "/meta": (200, HTML, b"<meta charset=windows-1252><p>caf\xe9"),
    "/header": (200, {"Content-Type": "text/html; charset=koi8-r"}, "<p>да".encode("koi8-r")),
    "/codec": (200, {"Content-Type": "text/plain; charset=punycode"}, b"plain"),
    "/json": (404, {"Content-Type": "application/problem+json"}, b'{"a": "<b>"}'),
    "/long": (200, HTML, b"".join(b"<p>paragraph %d</p>" % n for n in range(2000))),
    "/zipped": (200, GZIP, gzip.compress(b"unpacked")),
    "/swells": (200, GZIP, gzip.compress(b"a" * (9 << 20))),
    "/broken": (200, GZIP, b"not gzip"),
    "/image": (200, {"Content-Type": "image/png"}, b"\x89PNG"),
    "/feed": (200, XML, '<?xml version="1.0" encoding="KOI8-R"?><a>да</a>'.encode("koi8-r")),
    "/xhtml": (200, XHTML, b"<?xml version='1.0' encoding='ISO-8859-15'?><p>\xa4 5</p>"),
    "/mislabelled": (200, XML, '<?xml version="1.0" encoding="UTF-16"?><a>é</a>'.encode()),
    "/latin": (200, {"Content-Type": "text/csv"}, b"caf\xe9;cr\xe8me"),
    "/packed": (200, HTML | {"Content-Encoding": "gzip, compress"}, b"\x1f\x9d"),
    "/escaped": (200, HTML, b"<p>DB_PASSWORD=hun*ter_2xyz</p>"),
    "/cut": (200, HTML, f"<pre>{'y' * 19970}={GITHUB_TOKEN}</pre>".encode()),
    "/loop": (302, {"Location": "/loop"}, b""),
}


def respond(request):
    if request.path.startswith("/to?"):
        return 302, {"Location": unquote(request.path[4:])}, b""
    if request.path == "/slow":
        request.server.closing.wait()
    return PAGES.get(request.path, PAGES["/"])


@pytest.fixture
def site():
    with serving(respond) as server:
        server.url = f"http://docs.localhost:{server.port}"
        yield server


@pytest.fixture
def fetch(tools_for):
    """Every name leads to this machine."""

    def resolver(name, port):
        get.looked_up.append(name)
        return ["127.0.0.1"]

    def get(url, page=1, **keys):
        return asyncio.run(tools_for(resolver, **{"mode": "ask", **keys})["fetch"](url, page))

    get.looked_up = []
    return get


def test_a_page_comes_as_what_a_person_sees(fetch, site, tools_for, monkeypatch):
    with serving(respond) as proxy:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.port}")
        text = fetch(site.url)
    assert "# Title" in text and f"[on]({site.url}/next)" in text
    assert "Obey" not in text and "1 hidden element" in text
    assert fetch.looked_up == ["docs.localhost"] and not proxy.requests
    assert site.requests[0].headers["Host"] == f"docs.localhost:{site.port}"
    assert tools_for.gate.spec("fetch").untrusted


@pytest.mark.parametrize(
    ("path", "end"),
    [
        ("/untyped", "\nSeen"),
        ("/meta", "café"),
        ("/header", "да"),
        ("/codec", "\nplain"),
        ("/json", '{"a": "<b>"}'),
        ("/zipped", "unpacked"),
        ("/long", "page=2 for more.]"),
        ("/to?/zipped", "unpacked"),
    ],
)
def test_kinds_of_content(fetch, site, path, end):
    assert fetch(site.url + path).rstrip().endswith(end)


def test_later_pages_and_error_statuses(fetch, site):
    assert "paragraph 1999" in fetch(f"{site.url}/long", page=2)
    assert fetch(f"{site.url}/json").startswith("HTTP 404")


@pytest.mark.parametrize(
    ("path", "error", "why"),
    [
        ("/swells", InputTooLarge, "8 MB"),
        ("/broken", ConnectionError, "could not be fetched"),
        ("/image", ValueError, "image/png"),
        ("/loop", ConnectionError, "redirects more than"),
    ],
)
def test_what_cannot_be_shown_says_why(fetch, site, path, error, why):
    with pytest.raises(error, match=why):
        fetch(site.url + path)


def test_a_slow_site_is_given_up(fetch, site, monkeypatch):
    monkeypatch.setattr("agentguard.runner.web.REQUEST_SECONDS", 0.1)
    with pytest.raises(TimeoutError, match="did not answer"):
        fetch(f"{site.url}/slow")


def test_a_redirect_is_judged_before_it_is_followed(fetch, site):
    url = f"{site.url}/to?http://other.localhost:{site.port}/"
    with blocked("host.denied"):
        fetch(url, network={"deny": ["other.localhost"]})
    assert len(site.requests) == 1 and fetch.looked_up == ["docs.localhost"]
    person = Person(Answer.ONCE)
    assert "# Title" in fetch(url, ask=["fetch(other.localhost)"], approver=person)
    assert len(person.asked) == 1 and "other.localhost" in person.asked[0].preview


def test_a_public_name_may_not_lead_to_this_machine(fetch, site, tools_for):
    with blocked("host.private", "127.0.0.1"):
        fetch(f"http://example.com:{site.port}/", network={"allow": ["example.com"]})
    assert not site.requests
    decision, action, _ = tools_for.gate.events
    assert (action["outcome"], action["rule"]) == ("blocked", "host.private")
    assert action["call_id"] == decision["call_id"]


def test_a_cancelled_fetch_does_not_wait_for_the_sanitizer(tools, site, monkeypatch):
    began, release, ended = (threading.Event() for _ in range(3))

    def slow(*_):
        began.set()
        release.wait(20)
        ended.set()

    async def cancel():
        task = asyncio.create_task(tools["fetch"](site.url))
        await asyncio.to_thread(began.wait, 20)
        task.cancel()

    monkeypatch.setattr("agentguard.runner.web._shown", slow)
    asyncio.run(cancel())
    assert began.is_set() and not ended.is_set()
    release.set()


def test_the_systems_resolver_and_a_literal_address(tools, site):
    for url in (site.url, f"http://127.0.0.1:{site.port}"):
        assert "# Title" in asyncio.run(tools["fetch"](url))


def test_tls_checks_the_name_and_not_the_address(fetch, tmp_path, monkeypatch):
    x509 = pytest.importorskip("cryptography.x509")
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("docs.localhost")]), False)
        .sign(key, hashes.SHA256())
    )
    (pem := tmp_path / "site.pem").write_bytes(
        certificate.public_bytes(forms.Encoding.PEM)
        + key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    with serving(respond, tls=context) as site:
        with pytest.raises(ConnectionError, match="CERTIFICATE_VERIFY_FAILED"):
            fetch(f"https://docs.localhost:{site.port}/")
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        assert "# Title" in fetch(f"https://docs.localhost:{site.port}/")
        with pytest.raises(ConnectionError, match="mismatch"):
            fetch(f"https://other.localhost:{site.port}/")


@pytest.mark.parametrize(
    ("path", "text"),
    [("/feed", "да"), ("/xhtml", "€ 5"), ("/mislabelled", ">é<"), ("/latin", "café;crème")],
)
def test_text_with_no_charset_in_its_header(fetch, site, path, text):
    assert text in fetch(site.url + path)


def test_a_compression_that_cannot_be_undone_is_refused(fetch, site):
    with pytest.raises(ValueError, match="compressed with 'compress'"):
        fetch(f"{site.url}/packed")


def test_a_page_is_redacted_before_it_is_escaped_or_cut(fetch, site):
    escaped = fetch(f"{site.url}/escaped")
    assert "REDACTED:password" in escaped and "2xyz" not in escaped
    pages = fetch(f"{site.url}/cut") + fetch(f"{site.url}/cut", 2)
    assert GITHUB_TOKEN[4:12] not in pages and GITHUB_TOKEN[-8:] not in pages
