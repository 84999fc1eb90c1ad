import json
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from datetime import datetime
from email.utils import formatdate
from pathlib import Path
from types import SimpleNamespace

import pytest

from agentguard.audit import JsonlSink, forward
from agentguard.audit.files import load_cursor
from agentguard.audit.verify import verify
from agentguard.store import open_store
from tests.audit.collectors import Rsyslog, certificate, http_collector
from tests.audit.logs import audit, event, ids, log_files, named, read, write
from tests.postgres_server import eventually


def once(log, url, *words, **options):
    return audit("forward", log, "--to", url, "--once", "--name", "t", *words, **options)


@contextmanager
def forwarding(log, url, *words):
    command = [sys.executable, "-m", "agentguard", "audit", "forward", log, "--to", url]
    with open(log.parent / "said", "ab") as said:
        process = subprocess.Popen([*command, "--name", "t", *words], stderr=said)
    try:
        eventually(Path(f"{log}.cursor-t").exists)
        yield process
    finally:
        process.kill()
        process.wait()


def cursor(log):
    return load_cursor(f"{log}.cursor-t").seq


def received(server):
    events = [json.loads(line)["event"] for line in server.lines]
    return [each["id"] for each in events if each["action"] != "log"]


@pytest.fixture
def http():
    with http_collector() as server:
        yield server


@pytest.mark.parametrize("format", ["ecs", "cef"])
@pytest.mark.parametrize("way", ["tcp", "tcp octets", "tls", "tls lines"])
def test_rsyslog_gets_what_export_prints(log, tmp_path, format, way):
    scheme, *framing = way.split()
    write(log, range(5))
    JsonlSink(log).emit(
        event(5, outcome="blocked", reason="a\n<13>b|é", arguments={"x": "é" * 50_000})
    )
    pem = certificate(tmp_path / "server.pem") if scheme == "tls" else None
    words = ["--format", format, "--settle", "0.05"]
    words += (["--ca", pem] if pem else []) + (["--framing", *framing] if framing else [])
    with Rsyslog(tmp_path, pem=pem) as rsyslog:
        result = once(log, rsyslog.url, *words)
        assert (result.exit_code, result.output) == (0, "Sent 6 events.\n")
        eventually(lambda: rsyslog.output.read_bytes().count(b"\n") == 7)
    lines = [line.split(" ", 2) for line in rsyslog.output.read_text().strip().splitlines()]
    assert [line[2] for line in lines] == audit(
        "export", log, "--format", format
    ).stdout.splitlines()
    assert [line[0].partition(".")[2] for line in lines] == ["info"] * 5 + ["warning"]
    assert {line[1] for line in lines} == {"agentguard"}


def test_tls_checks_the_server_and_can_prove_the_client(log, tmp_path):
    write(log, [0])
    pem, client = certificate(tmp_path / "server.pem"), certificate(tmp_path / "client.pem")
    with Rsyslog(tmp_path, pem=pem, client=client) as rsyslog:
        assert "certificate verify failed" in once(log, rsyslog.url).output
        assert once(log, rsyslog.url, "--ca", pem, "--settle", "0.2").exit_code == 1
        assert cursor(log) == 0
        result = once(log, rsyslog.url, "--ca", pem, "--certificate", client, "--settle", "0")
        assert result.exit_code == 0
        assert eventually(rsyslog.ids) == ["e0"]


def test_none_of_100000_events_is_lost_as_rsyslog_and_the_forwarder_are_killed(log, tmp_path):
    def produce(numbers):
        write(log, numbers, max_bytes=1 << 20, keep=1)

    def catches_up():
        last = verify(str(log)).last
        eventually(lambda: cursor(log) == last, 120)

    def arrives(size):
        eventually(lambda: rsyslog.output.stat().st_size > size, 120)

    words = ["--settle", "1", "--batch", "25000"]
    producer = threading.Thread(target=produce, args=[range(99_990)])
    with Rsyslog(tmp_path) as rsyslog:
        with forwarding(log, rsyslog.url, *words):
            producer.start()
            arrives(3e6)
            rsyslog.kill()
            rsyslog.start()
            arrives(12e6)
            rsyslog.kill()
            rsyslog.start()
            arrives(25e6)
        with forwarding(log, rsyslog.url, *words):
            arrives(35e6)
            rsyslog.kill()
            rsyslog.start()
            producer.join()
            catches_up()
            # While it is frozen, its kernel accepts a small batch whole, and that dies with it.
            rsyslog.process.send_signal(signal.SIGSTOP)
            produce(range(99_990, 100_000))
            time.sleep(2)
            rsyslog.kill()
            rsyslog.start()
            catches_up()
        eventually(lambda: set(named(range(100_000))) <= set(rsyslog.ids()), 5)
    assert "will be tried again" in (tmp_path / "said").read_text()


@pytest.mark.parametrize("end", ["never reads", "dies after reading"])
def test_bytes_that_a_collector_merely_accepted_are_not_counted(log, end):
    def serve():
        with server.accept()[0], server.accept()[0] as batch:
            while batch.recv(65536):
                pass

    write(log, range(3))
    with socket.create_server(("127.0.0.1", 0)) as server:
        if end == "dies after reading":
            threading.Thread(target=serve, daemon=True).start()
        url = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        result = once(log, url, "--timeout", "0.5", "--settle", "0.5")
    assert (result.exit_code, cursor(log)) == (1, 0)


@pytest.mark.parametrize("status", [302, 401, 413, 429, 503, None])
def test_http_counts_only_success_and_resumes_where_it_failed(log, http, status):
    write(log, range(10), max_bytes=1000)
    http.statuses = [200, status]
    assert once(log, http.url, "--batch", "4").exit_code == 1
    assert cursor(log) == 4
    assert once(log, http.url, "--batch", "4").stdout == "Sent 6 events.\n"
    assert once(log, http.url).stdout == "Sent 0 events.\n"
    assert http.lines == audit("export", log).stdout.splitlines()
    assert {path for path, _ in http.requests} == {"/in"}


def test_https_carries_the_authorization(log, tmp_path):
    write(log, [0])
    pem = certificate(tmp_path / "server.pem")
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfBearer abc\r\n")
    with http_collector(pem) as server:
        words = ["--authorization-file", tmp_path / "token"]
        assert once(log, server.url, *words).exit_code == 1
        assert once(log, server.url, *words, "--ca", pem).exit_code == 0
    [(_, headers)] = server.requests
    assert (headers["Authorization"], received(server)) == ("Bearer abc", ["e0"])


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("127.0.0.1:514", "tcp://HOST:PORT"),
        ("udp://127.0.0.1", "tcp://HOST:PORT"),
        ("tcp://127.0.0.1:99999", "1 to 65535"),
        ("https://me:Zq7/x@127.0.0.1/", "no password"),
        ("https://me:[Zq7]@127.0.0.1/", "password"),
        ("https://me:Zq7@127.0.0.1/", "--authorization-file"),
    ],
)
def test_an_address_that_cannot_work_is_refused(log, url, cause):
    write(log, [])
    result = once(log, url)
    assert result.exit_code == 2
    assert cause in result.output
    assert "Zq7" not in result.output


def test_an_authorization_is_never_sent_in_the_clear():
    from agentguard.audit.collectors import CollectorOptions, collector_at

    with pytest.raises(ValueError, match="in the clear"):
        collector_at("http://collector.invalid/", CollectorOptions(authorization="Bearer abc"))


def test_waits_double_up_to_a_limit(log, monkeypatch):
    def refuse(records):
        raise ConnectionRefusedError

    def sleep(seconds):
        waits.append(seconds)
        if len(waits) == 10:
            raise KeyboardInterrupt

    waits = []
    write(log, [0])
    monkeypatch.setattr(forward, "time", SimpleNamespace(sleep=sleep))
    collector = SimpleNamespace(address="", identity="", batch=1, deliver=refuse)
    with pytest.raises(KeyboardInterrupt):
        forward.Forwarder(str(log), collector).run()
    for wait, most in zip(waits, [0.25, 0.5, 1, 2, 4, 8, 16, 30, 30, 30], strict=True):
        assert most / 2 <= wait <= most


@pytest.mark.parametrize(
    ("header", "least", "most"),
    [
        (lambda: "120", 120, 121),
        (lambda: formatdate(time.time() + 600, usegmt=True), 500, 601),
        (lambda: "9" * 400, 3600, 3601),
        (lambda: "Sun, 06 Nov 1994 08:49:37 GMT", 0.1, 1),
        (lambda: "soon", 0.1, 1),
    ],
)
def test_a_collector_is_left_alone_for_as_long_as_it_asks(
    log, http, monkeypatch, header, least, most
):
    def sleep(seconds):
        waits.append(seconds)
        if http.lines:
            raise KeyboardInterrupt

    waits, http.statuses, http.retry_after = [], [429], header()
    write(log, [0])
    monkeypatch.setattr(forward, "time", SimpleNamespace(sleep=sleep))
    audit("forward", log, "--to", http.url)
    assert least <= waits[0] <= most
    assert received(http) == ["e0"]


@pytest.mark.parametrize("format", ["ecs", "cef"])
@pytest.mark.parametrize("path", ["", "/event", "/event/1.0?index=agents"])
def test_splunk_gets_each_event_in_its_envelope_with_its_own_time(log, http, format, path):
    write(log, range(2))
    once(log, http.url.replace("/in", f"/services/collector{path}"), "--format", format)
    printed = audit("export", "--format", format, log).stdout.splitlines()
    for sent, line, record in zip(map(json.loads, http.lines), printed, read(log), strict=True):
        assert sent["event"] == (json.loads(line) if format == "ecs" else line)
        assert sent["time"] == pytest.approx(
            datetime.fromisoformat(record["time"]).timestamp(), abs=0.001
        )


def test_a_pause_holds_everything_back_and_rotation_deletes_none_of_it(log, http, tmp_path):
    store = str(tmp_path / "state.db")
    open_store(store).close()
    with forwarding(log, http.url, "--store", store):
        write(log, [0])
        eventually(lambda: cursor(log) == 1)
        assert "another forwarder" in once(log, http.url).output
        assert audit("pause", "--store", store, "--reason", "upgrade").exit_code == 0
        eventually(lambda: "Export is paused: upgrade" in (tmp_path / "said").read_text())
        write(log, range(1, 50), max_bytes=1000, keep=0)
        assert audit("forward", log, "--to", http.url, "--store", store, "--once").exit_code == 3
        assert (received(http), ids(log)) == (["e0"], named(range(50)))
        audit("resume", "--store", store)
        eventually(lambda: cursor(log) == 50)
    assert received(http) == named(range(50))
    # The second forwarder has sent nothing yet, so its cursor still holds every file.
    write(log, range(50, 54), max_bytes=1000, keep=0)
    assert ids(log) == named(range(54))
    audit("forward", log, "--to", http.url, "--once")
    once(log, http.url)
    write(log, [54], max_bytes=1, keep=0)
    assert log_files(log) == [log]
    http.lines.clear()
    assert "again" not in once(log, http.url).output
    assert received(http) == ["e54"]


def test_a_mistyped_store_is_not_paused_in_silence(tmp_path):
    assert "no store at" in audit("pause", "--store", tmp_path / "typo.db").output
    assert audit("pause", env={"AGENTGUARD_STORE": None}).exit_code == 2


@pytest.mark.parametrize("saved", ["", "[]", '{"version": 2}'])
def test_a_cursor_that_cannot_be_read_stops_both_sending_and_pruning(log, http, saved):
    Path(f"{log}.cursor-t").write_text(saved)
    write(log, range(20), max_bytes=1000, keep=0)
    result = once(log, http.url)
    assert (result.exit_code, ids(log)) == (2, named(range(20)))
    assert "cursor-t" in result.output


def test_a_new_log_under_the_old_name_is_sent_from_its_start(log, http):
    write(log, range(3))
    once(log, http.url)
    log.unlink()
    write(log, range(3, 9))
    assert "sending the log again" in once(log, http.url).output
    assert received(http) == named(range(9))


def test_torn_and_damaged_lines_hold_nothing_up(log, http):
    write(log, [0])
    with open(log, "a") as file:
        file.write('junk\n{"version":1,"id":')
    assert "Skipped" in once(log, http.url).output
    write(log, [1])
    once(log, http.url)
    assert received(http) == ["e0", "e1"]


def test_a_cursor_of_version_1_is_still_read(tmp_path, http):
    log = shutil.copytree(Path(__file__).parent / "data", tmp_path / "data") / "version-1.jsonl"
    audit("forward", log, "--to", http.url, "--name", "sample", "--once")
    sent = [json.loads(line)["event"]["id"] for line in http.lines]
    assert sent == [record["id"] for record in read(log)[-2:]]


def test_a_forwarder_refuses_a_mistyped_store_which_no_pause_would_reach(log, http, tmp_path):
    write(log, [0])
    result = once(log, http.url, "--store", tmp_path / "typo.db")
    assert (result.exit_code, http.lines, (tmp_path / "typo.db").exists()) == (2, [], False)


def test_a_cursor_that_holds_rotation_back_is_named_and_says_whose_it_is(log, http, caplog):
    write(log, [0])
    http.statuses = [404]
    assert f"delete {log}.cursor-t" in once(log, f"{http.url}?token=Zq7").stderr
    assert json.loads(Path(f"{log}.cursor-t").read_text())["to"] == http.url.removesuffix("/in")
    write(log, [1], max_bytes=1, keep=0)
    assert not caplog.messages
    write(log, [2], max_bytes=1, keep=0)
    assert f"{log}.cursor-t" in caplog.text
    Path(f"{log}.cursor-t").unlink()
    write(log, [3], max_bytes=1, keep=0)
    assert log_files(log) == [log]


def test_tls_at_a_plain_port_says_so(log):
    write(log, [0])
    with socket.create_server(("127.0.0.1", 0)) as server:
        result = once(log, f"tls://127.0.0.1:{server.getsockname()[1]}", "--timeout", "0.2")
    assert "tcp://" in result.stderr
