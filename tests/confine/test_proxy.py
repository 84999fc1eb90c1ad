import asyncio
import base64
import http.client
import socket
import threading
from contextlib import ExitStack, closing

import pytest

from agentguard.confine.proxy import Proxy
from agentguard.core.errors import Blocked
from agentguard.guards.domains import DomainMatcher


@pytest.fixture
def start(site):
    """Starts proxies on a loop of their own. Every name resolves to this machine."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    def wait(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    def start(allow=("good.test", f"127.0.0.1:{site.port}"), **options):
        hosts = DomainMatcher(allow=allow, loopback=False)

        async def authorize(url, method):
            proxy.asked.append((url, method))
            if url.endswith("/crash"):
                raise KeyError("no such rule")
            if not (decision := hosts.check(url)).allowed:
                raise Blocked(decision)

        def resolver(host, port):
            proxy.resolved.append(host)
            return ["127.0.0.1"]

        def connect():
            client = http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=20)
            return stack.enter_context(closing(client))

        def raw(text):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", proxy.port), 20))
            client.sendall(text.encode())
            return client, stack.enter_context(client.makefile("rb"))

        proxy = Proxy(authorize, check_address=hosts.check_address, resolver=resolver, **options)
        proxy.asked, proxy.resolved, proxy.connect, proxy.raw = [], [], connect, raw
        wait(proxy.start())
        stack.callback(lambda: wait(proxy.close()))
        return proxy

    with ExitStack() as stack:
        yield start
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def fetch(client, url, method="GET", body=None, **headers):
    client.request(method, url, body, {k.replace("_", "-"): v for k, v in headers.items()})
    response = client.getresponse()
    return response.status, response.read()


def read_to(stream, line):
    assert line in iter(stream.readline, b"")


def test_each_request_on_a_connection_is_checked(start, site):
    refused = []
    proxy = start(on_refused=lambda url, blocked: refused.append((url, blocked.decision.rule)))
    client = proxy.connect()
    assert fetch(client, f"http://GOOD.test:{site.port}/a?b") == (200, b"hello")
    status, text = fetch(client, f"http://bad.test:{site.port}/")
    assert status == 403 and b"not on the allow list" in text
    assert proxy.asked[0] == (f"http://good.test:{site.port}/a?b", "GET")
    assert refused == [(f"http://bad.test:{site.port}/", "host.unknown")]
    assert [seen.path for seen in site.seen] == ["/a?b"]
    assert proxy.resolved == ["good.test"], "a look-up of a refused name would itself carry data"


def test_the_host_header_is_the_checked_one_and_hop_headers_stay_behind(start, site):
    headers = {"Host": "bad.test", "Proxy_Authorization": "x", "Connection": "Hop", "Hop": "1"}
    fetch(start().connect(), f"http://good.test:{site.port}/", Upgrade="h2c", Kept="1", **headers)
    received = dict(site.seen[0].headers)
    received.pop("Accept-Encoding")
    assert received == {"Host": f"good.test:{site.port}", "Kept": "1"}


@pytest.mark.parametrize("line", ["GET http://good.test:{}/", "CONNECT good.test:{}"])
def test_a_name_that_resolves_to_a_private_address_is_refused(start, site, line):
    _, stream = start(allow=["good.test"]).raw(f"{line.format(site.port)} HTTP/1.0\r\n\r\n")
    answer = stream.read()
    assert answer.startswith(b"HTTP/1.1 403") and b"X-Agentguard-Rule: host.private" in answer
    assert not site.seen


@pytest.mark.parametrize(
    "line",
    [
        "GET /",
        "GET ftp://good.test:{}/",
        "GET http://good.test\\@bad.test:{}/",
        "GET http://bad.test@good.test:{}/",
        "GET http://good.test:99999/",
        "CONNECT good.test",
        "CONNECT bad.test:{}",
        "CONNECT good.test:{}/x",
        "GET http://good.test:{}/crash",
    ],
)
def test_odd_targets_and_a_failing_check_are_refused(start, site, line):
    _, stream = start().raw(f"{line.format(site.port)} HTTP/1.1\r\nHost: good.test\r\n\r\n")
    assert stream.readline().startswith(b"HTTP/1.1 403")
    assert not site.seen


def test_what_is_not_http_gets_a_400(start):
    assert start().raw("\x16\x03 hello\r\n\r\n")[1].readline().startswith(b"HTTP/1.1 400")


def test_a_get_cannot_carry_a_body(start, site):
    assert fetch(start().connect(), f"http://good.test:{site.port}/", body=b"data")[0] == 403
    assert not site.seen


def test_a_refusal_reaches_a_client_that_is_still_sending(start, site):
    status, _ = fetch(start().connect(), "http://bad.test/", "POST", bytes(5_000_000))
    assert status == 403


@pytest.mark.parametrize("chunked", [False, True])
def test_large_bodies_pass_both_ways(start, site, chunked):
    data = bytes(range(256)) * 12_000
    body = iter([data[:999], data[999:]]) if chunked else data
    assert fetch(start().connect(), f"http://good.test:{site.port}/", "POST", body) == (200, data)


def test_a_body_has_one_length(start, site):
    _, stream = start().raw(
        f"POST http://good.test:{site.port}/ HTTP/1.1\r\nHost: x\r\nContent-Length: 1\r\n"
        "Transfer-Encoding: chunked\r\nConnection: Transfer-Encoding\r\n\r\n2\r\nab\r\n0\r\n\r\n"
    )
    assert stream.readline().startswith(b"HTTP/1.1 200")
    assert (site.seen[0].body, site.seen[0].headers["Content-Length"]) == (b"ab", None)


def test_expect_continue(start, site):
    client, stream = start().raw(
        f"POST http://good.test:{site.port}/ HTTP/1.1\r\nHost: x\r\nContent-Length: 3\r\n"
        "Expect: 100-continue\r\n\r\n"
    )
    assert stream.readline().startswith(b"HTTP/1.1 100")
    client.sendall(b"ab\n")
    read_to(stream, b"ab\n")


def test_a_response_streams_and_the_site_learns_that_the_client_left(start, site):
    client, stream = start().raw(f"GET http://good.test:{site.port}/stream HTTP/1.0\r\n\r\n")
    read_to(stream, b"first\n")
    client.shutdown(socket.SHUT_RDWR)
    assert site.hung_up.wait(20)


def test_connections_to_a_site_are_reused_across_clients(start, site):
    proxy = start()
    for _ in range(3):
        client = proxy.connect()
        assert fetch(client, f"http://good.test:{site.port}/")[0] == 200
        fetch(client, "http://bad.test/")  # its answer shows that the first has been put away
    assert len({seen.peer for seen in site.seen}) == 1
    assert proxy.resolved == ["good.test"]


def test_a_get_is_repeated_when_the_site_closes_a_kept_connection(start, site):
    client = start().connect()
    for _ in range(2):
        assert fetch(client, f"http://good.test:{site.port}/drop") == (200, b"hello")
    assert len(site.seen) == 3


def test_a_tunnel_carries_bytes_sent_with_its_request(start, site):
    proxy = start()
    _, stream = proxy.raw(
        f"CONNECT good.test:{site.port} HTTP/1.1\r\nHost: x\r\n\r\nGET /in HTTP/1.0\r\n\r\n"
    )
    assert stream.read().endswith(b"hello")
    assert proxy.asked == [(f"https://good.test:{site.port}/", "CONNECT")]


def test_a_websocket_works_until_connections_are_dropped(start, site):
    proxy = start()
    client, stream = proxy.raw(
        f"GET http://good.test:{site.port}/ HTTP/1.1\r\nHost: x\r\n"
        "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
    )
    read_to(stream, b"first\n")
    client.sendall(b"ping\n")
    assert stream.readline() == b"PING\n"
    proxy.drop_connections()
    assert stream.read() == b""
    assert fetch(proxy.connect(), f"http://good.test:{site.port}/")[0] == 200


def test_credentials(start, site):
    proxy, url = start(credentials=("user", "word")), f"http://good.test:{site.port}/"
    assert fetch(proxy.connect(), url)[0] == 407
    for pair, status in (b"user:other", 407), (b"user:word", 200):
        token = "Basic " + base64.b64encode(pair).decode()
        assert fetch(proxy.connect(), url, Proxy_Authorization=token)[0] == status
    assert len(proxy.asked) == 1


def test_a_site_that_is_down_gets_a_502(start):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        where = f"127.0.0.1:{unused.getsockname()[1]}"
        assert fetch(start(allow=[where]).connect(), f"http://{where}/")[0] == 502
