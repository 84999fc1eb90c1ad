import hashlib
import hmac
import json
import logging
import mmap
import multiprocessing
import os
import random
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentguard.audit import JsonlSink, LoggingSink, MemorySink, jsonl, locking
from agentguard.audit.verify import verify
from tests.audit.logs import event, ids, log_files, named, read, write

fork = multiprocessing.get_context("fork")


@pytest.fixture(params=["native", "portable"])
def either_lock(request, monkeypatch):
    if request.param == "portable":
        monkeypatch.setattr(jsonl, "LogLock", locking.PortableLock)


def valid(log, **options):
    report = verify(str(log), **options)
    assert report.fault is None, report.message
    return report


@pytest.mark.parametrize("key", [None, b"k" * 32])
def test_a_line_is_the_event_and_a_chain_that_anyone_can_recompute(log, key):
    write(log, range(3), key=key, fsync=True)
    previous = "0" * 64
    for number, line in enumerate(log.read_bytes().splitlines()):
        covered = line[: line.rindex(b',"hash":')]
        digest = (hmac.new(key, covered, "sha256") if key else hashlib.sha256(covered)).hexdigest()
        record = json.loads(line)
        assert record.pop("chain").startswith("1:hmac-sha256:" if key else "1:sha256")
        assert record == {**event(number), "seq": number + 1, "prev": previous, "hash": digest}
        previous = digest


def test_no_text_can_break_a_line_or_pose_as_the_chain(log):
    write(log, [0])
    text = "\n\r\u2028\x85\0\x1b\ud800" + log.read_text()
    nested = {**read(log)[0], "kind": "log", "outcome": "torn"}
    JsonlSink(log).emit(event(1, arguments={"text": text, "n": float("inf"), "x": nested}, seq=9))
    assert read(log)[1]["arguments"] == {"text": text, "n": "Infinity", "x": nested}
    assert (valid(log).last, valid(log).mended) == (2, 0)


def test_only_the_owner_can_read_any_of_it(tmp_path, either_lock):
    log = tmp_path / "new" / "audit.jsonl"
    write(log, [0])
    log.chmod(0o644)
    write(log, range(1, 9), max_bytes=600)
    assert JsonlSink(log).paths == (str(log.resolve()),)
    for path in [log.parent, *log.parent.iterdir()]:
        assert path.stat().st_mode & 0o077 == 0
        assert path == log.parent or f"{path.name}.".startswith("audit.jsonl.")


@pytest.mark.parametrize("keep", [None, 0, 2])
def test_rotation_keeps_the_chain(log, keep, either_lock):
    sinks = [JsonlSink(log, max_bytes=2000, keep=keep) for _ in range(2)]
    for number in range(100):
        sinks[number % 7 % 2].emit(event(number))
    kept = ids(log)
    assert kept == named(range(100))[-len(kept) :]
    assert len(kept) == 100 if keep is None else len(log_files(log)) == keep + 1
    assert valid(log).records == len(read(log))


def test_a_death_between_rename_and_first_write_keeps_the_chain(log):
    write(log, range(3))
    log.rename(f"{log}.000000000003")
    assert valid(log).last == 3
    write(log, [3])
    assert valid(log).records == 4


@pytest.mark.parametrize("before", [0, 2])
def test_a_line_torn_at_any_byte_is_reported_and_loses_nothing_else(log, before):
    write(log, range(before + 1), key="key")
    whole = log.read_bytes()
    start = whole.rfind(b"\n", 0, -1) + 1
    for cut in range(start + 1, len(whole) - 1):
        log.write_bytes(whole[:cut])
        report = valid(log, key="key")
        assert (report.records, report.torn) == (before, cut - start)
        write(log, [9], key="key")
        report = valid(log, key="key")
        assert (report.mended, report.torn) == (1, 0)
        assert ids(log) == named([*range(before), 9])
        assert read(log)[before]["fragment"].encode() == whole[start:cut]


def test_a_record_that_lacks_only_its_line_break_counts(log):
    write(log, range(2))
    log.write_bytes(log.read_bytes()[:-1])
    assert valid(log).records == 2
    write(log, [2])
    assert ids(log) == named(range(3))
    assert valid(log).mended == 0


def test_a_write_that_runs_out_of_room_raises_and_is_mended(log):
    def child():
        sink = JsonlSink(log)
        sink.emit(event(0))
        _, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (log.stat().st_size + 50, hard))
        with pytest.raises(OSError, match="too large"):
            sink.emit(event(1))
        resource.setrlimit(resource.RLIMIT_FSIZE, (hard, hard))
        sink.emit(event(2))

    (process := fork.Process(target=child)).start()
    process.join()
    assert (process.exitcode, ids(log), valid(log).mended) == (0, ["e0", "e2"], 1)


@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 0)])
def test_a_running_writer_exposes_a_log_that_was_emptied_under_it(log, damage):
    sink = JsonlSink(log)
    sink.emit(event(0))
    damage(log)
    sink.emit(event(1))
    assert (ids(log), verify(str(log)).fault) == (["e1"], "removed")


def test_a_writer_does_not_hide_a_damaged_last_record(log):
    write(log, range(3))
    log.write_bytes(log.read_bytes()[:-30] + b"\n")
    write(log, [3])
    assert verify(str(log)).fault


@pytest.mark.parametrize("content", [b"notes\n", b"notes", b'{"mode": "auto"}', b'{"a": 1}\n'])
def test_another_kind_of_file_is_refused_and_left_alone(log, content):
    log.write_bytes(content)
    log.chmod(0o644)
    with pytest.raises(OSError, match="other than an audit log"):
        JsonlSink(log)
    assert (log.read_bytes(), log.stat().st_mode & 0o777) == (content, 0o644)


@pytest.mark.parametrize(
    ("first", "then", "cause"),
    [("a", None, "none was given"), (None, "a", "without a key"), ("a", "b", "another key")],
)
def test_a_log_goes_on_only_under_its_own_key(log, first, then, cause):
    write(log, [0], key=first)
    with pytest.raises(OSError, match=cause):
        JsonlSink(log, key=then)


@pytest.mark.parametrize("options", [{"key": ""}, {"key": b"\n"}, {"keep": -1}, {"max_bytes": 0}])
def test_senseless_options_are_refused(log, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        JsonlSink(log, **options)


def test_threads_and_forked_children_share_one_sink(log, either_lock):
    sink = JsonlSink(log, max_bytes=20_000)

    def work(worker):
        for number in range(worker * 100, worker * 100 + 100):
            sink.emit(event(number))

    with ThreadPoolExecutor(4) as pool:
        children = [fork.Process(target=work, args=(n,)) for n in range(4, 8)]
        for child in children:
            child.start()
        list(pool.map(work, range(4)))
    for child in children:
        child.join()
    assert sorted(ids(log)) == sorted(named(range(800)))
    valid(log)


def test_a_signal_handler_may_emit_in_the_middle_of_a_write(log, monkeypatch):
    sink = JsonlSink(log, fsync=True)
    signals = [signal.SIGUSR1]
    monkeypatch.setattr(os, "fsync", lambda _: signals and signal.raise_signal(signals.pop()))
    before = signal.signal(signal.SIGUSR1, lambda *_: sink.emit(event(1)))
    try:
        sink.emit(event(0))
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert (ids(log), valid(log).records) == (["e0", "e1"], 2)


def test_eight_writers_killed_at_random_lose_no_acknowledged_event(log):
    acknowledged = memoryview(mmap.mmap(-1, 64)).cast("q")
    allowed = memoryview(mmap.mmap(-1, 8)).cast("q")

    def work(worker):
        sink = JsonlSink(log, key="key", max_bytes=1 << 20)
        for number in range(acknowledged[worker], 5000):
            while number >= allowed[0]:  # So that the kills spread over the run on any machine.
                time.sleep(0.001)
            # A write of many pages is one that a kill can tear.
            sink.emit(event(f"{worker}-{number}", reason="x" * 200_000 * (number % 250 == 0)))
            acknowledged[worker] = number + 1

    def start(worker):
        (process := fork.Process(target=work, args=(worker,), daemon=True)).start()
        return process

    chance = random.Random(1)
    workers = [start(worker) for worker in range(8)]
    for limit in range(50, 5001, 50):
        allowed[0] = limit
        time.sleep(chance.uniform(0, 0.02))
        victim = chance.randrange(8)
        workers[victim].kill()
        workers[victim].join()
        workers[victim] = start(victim)
    valid(log, key="key")  # While they still write and rotate.
    for worker in workers:
        worker.join()
    assert list(acknowledged) == [5000] * 8
    assert set(ids(log)) == {f"e{w}-{n}" for w in range(8) for n in range(5000)}
    assert valid(log, key="key").records >= 40_000


def test_the_memory_and_logging_sinks(caplog):
    events = [event(0, reason="50% of\nit"), event(1, outcome="blocked")]
    memory = MemorySink()
    with caplog.at_level(logging.INFO, "agentguard.audit"):
        for each in events:
            memory.emit(each)
            LoggingSink().emit(each)
    assert memory.events == [record.audit for record in caplog.records] == events
    assert [json.loads(message) for message in caplog.messages] == events
    assert [record.levelname for record in caplog.records] == ["INFO", "WARNING"]


def test_the_import_is_light():
    code = "import sys, agentguard.audit; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"filelock", "logging", "psycopg", "pydantic", "socket", "ssl"} & set(loaded)


def test_a_url_does_not_become_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="PostgresSink"):
        JsonlSink("postgresql://me:Zq7@127.0.0.1/db")
    assert not any(tmp_path.iterdir())
