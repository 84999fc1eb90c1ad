"""What every store must do."""

import multiprocessing
import os
import shutil
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentguard import Gate, Policy, ToolSpec
from agentguard.core.errors import StoreError
from agentguard.store import open_store, records
from tests.postgres_server import eventually

shared = pytest.mark.parametrize("location", ["sqlite", "postgres"], indirect=True)


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def location(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("url")
    return tmp_path / "state.db" if request.param == "sqlite" else None


@pytest.fixture
def store(location):
    with closing(open_store(location)) as store:
        yield store


def count_up(store, times):
    for _ in range(times):
        while not store.swap("n", "n", old := store.get("n", "n"), str(int(old or 0) + 1)):
            pass


def in_processes(function, number=8):
    fork = multiprocessing.get_context("fork")
    start = fork.Barrier(number)
    children = [fork.Process(target=lambda: (start.wait(), function())) for _ in range(number)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0] * number


def test_it_behaves_like_a_dictionary(store):
    model = {}
    values = st.sampled_from([None, "", "a", "A", "a "])

    @settings(max_examples=300)
    @given(st.sampled_from(["k", "K"]), st.sampled_from(["", "x", "X", "%"]), values, values)
    def step(kind, key, old, new):
        before, was = store.revision(), model.get((kind, key))
        assert store.swap(kind, key, old, new) is (was == old)
        if was == old:
            model[kind, key] = new
            assert old == new or store.revision() != before
        assert store.get(kind, key) == model.get((kind, key))
        assert store.items(kind) == {
            k: v for (of, k), v in model.items() if of == kind and v is not None
        }

    step()
    assert any(model.values())


@pytest.mark.parametrize(
    "text",
    ["'); DROP TABLE x; --", "$1 %s ?", "a\0b", "\\u0041\\", "é中😀\n", "007", "1e3", "long"],
)
def test_text_comes_back_as_it_went_in(store, text):
    if text == "long":
        text = "".join(map(str, range(60_000)))
    assert store.swap("kind", text, None, text)
    assert store.items("kind") == {text: text}
    assert not store.swap("kind", text, text[:-1], None)
    assert store.get("kind", text[:-1]) is None
    assert store.swap("kind", text, text, None)


def test_items_is_a_copy(store):
    store.swap("kind", "key", None, "value")
    store.items("kind").clear()
    assert store.get("kind", "key") == "value"


def test_reading_and_failed_swaps_leave_the_revision_alone(store):
    before = store.revision()
    store.get("kind", "key"), store.items("kind"), store.swap("kind", "key", "other", "new")
    assert store.revision() == before


def test_threads_lose_no_update(store):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(count_up, [store] * 8, [20] * 8))
    assert store.get("n", "n") == "160"


@shared
def test_processes_that_all_find_it_new_lose_no_update(location):
    in_processes(lambda: count_up(open_store(location), 10))
    with closing(open_store(location)) as store:
        assert store.get("n", "n") == "80"


@shared
def test_parent_and_children_all_go_on_after_a_fork(store):
    def child():
        before = store.revision()
        count_up(store, 10)
        assert store.revision() != before
        store.close()

    count_up(store, 1)
    before = store.revision()
    in_processes(child, 4)
    eventually(lambda: store.revision() != before)
    count_up(store, 1)
    assert store.get("n", "n") == "42"


@shared
def test_each_kind_of_change_by_another_shows_in_the_revision(store, location):
    with closing(open_store(location)) as other:
        for old, new in [(None, "a"), ("a", "b"), ("b", None)]:
            before = store.revision()
            assert other.swap("kind", "key", old, new)
            eventually(lambda before=before: store.revision() != before)
            assert store.get("kind", "key") == new


def test_a_sqlite_store_of_version_1_is_still_read(tmp_path):
    copy = shutil.copy(Path(__file__).parent / "data" / "version-1.sqlite", tmp_path)
    with closing(open_store(copy)) as store:
        assert store.items("sample") == {"café": "kept"}
        assert store.swap("sample", "café", "kept", None)


def test_a_newer_sqlite_store_is_refused(tmp_path):
    open_store(tmp_path / "state.db").close()
    with closing(sqlite3.connect(tmp_path / "state.db")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(StoreError, match="version 99"):
        open_store(tmp_path / "state.db")


def test_pruning_spares_what_is_fresh_or_has_changed_meanwhile(store):
    for key in ("old", "renewed", "fresh", "é\0\\"):
        records.update(store, "kind", key, lambda _, key=key: {"name": key})

    def stale(record):
        if record["name"] == "renewed":
            records.update(store, "kind", "renewed", lambda _: {"name": "again"})
        return record["name"] != "fresh"

    records.prune(store, "kind", stale)
    assert store.items("kind").keys() == {"renewed", "fresh"}
    before = store.revision()
    records.prune(store, "kind", lambda record: True)
    assert (store.items("kind"), store.revision() != before) == ({}, True)


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_child_that_is_forked_while_a_thread_writes_can_use_it(store):
    done = threading.Event()

    def write():
        while not done.wait(0.001):
            count_up(store, 3)

    def child():
        signal.alarm(30)
        assert store.swap("child", str(os.getpid()), None, "here")

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        try:
            eventually(lambda: store.get("n", "n"))
            in_processes(child)
        finally:
            done.set()
        writing.result()


@shared
def test_what_a_session_trusts_survives_a_restart(location):
    def verdict(gate, session, to):
        spec = ToolSpec(category="read", targets={"to": "email"})
        return gate.check("mail", {"to": to}, session=session, spec=spec).verdict

    with closing(open_store(location)) as store:
        gate = Gate(Policy(), store=store)
        inbox = ToolSpec(category="read", untrusted=True, vouches={".": "email"})
        with gate.session(id="run", task="Mail ann@example.com"):
            gate.call("inbox", {}, lambda: ["bob@example.com"], spec=inbox)
    with closing(open_store(location)) as store:
        gate = Gate(Policy(), store=store)
        session, names = gate.session(id="run"), ("ann", "bob", "eve")
        verdicts = [verdict(gate, session, f"{name}@example.com") for name in names]
        assert verdicts == ["allow", "allow", "ask"]
        assert "example" not in repr([store.items(kind) for kind in ("session", "trust")])
