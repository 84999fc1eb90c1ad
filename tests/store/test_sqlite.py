"""What can happen to the store's file."""

import os
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from agentguard import Gate, Policy
from agentguard.core.errors import StoreError
from agentguard.store import SqliteStore, records, stops
from tests.support import eventually


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.db"


def recreate(backup, path):
    path.unlink()


@pytest.mark.parametrize("restore", [os.replace, shutil.copyfile, recreate])
def test_a_stop_arrives_after_the_file_was_replaced(path, restore):
    gate = Gate(Policy(mode="allow_all"), store=path)
    backup = shutil.copy(path, path.with_name("backup.db"))
    # One commit past the backup, so that the stop gives the file a change counter seen before.
    gate.grants.add("danger", "deny")
    assert gate.check("tool").allowed
    restore(backup, path)
    with closing(SqliteStore(path)) as other:
        stops.stop(other, reason="after the restore")
    eventually(lambda: "after the restore" in gate.check("tool").reason)


def test_a_write_goes_to_the_file_that_is_there_now(path):
    with closing(SqliteStore(path)) as store:
        os.replace(shutil.copy(path, path.with_name("backup.db")), path)
        assert store.swap("kind", "key", None, "value")
    with closing(SqliteStore(path)) as store:
        assert store.get("kind", "key") == "value"


def test_a_removed_file_is_an_error_until_it_is_back(path):
    with closing(SqliteStore(path)) as store:
        store.swap("kind", "key", None, "value")
        moved = path.rename(path.with_name("moved.db"))
        with pytest.raises(StoreError, match="removed"):
            store.get("kind", "key")
        moved.rename(path)
        assert store.get("kind", "key") == "value"


@pytest.mark.parametrize("size", [0, 1, 50, 100, 4096, 5000, 8191, 8192, -4096, -1])
def test_a_file_that_was_cut_short_is_refused_whether_open_or_not(path, size, monkeypatch):
    with closing(SqliteStore(path)) as store:
        for number in range(4):
            store.swap("kind", str(number), None, "x" * 3000)
        os.truncate(path, size % path.stat().st_size)
        monkeypatch.setattr("agentguard.store.sqlite._CREATION_SECONDS", 0)
        for use in (lambda: store.items("kind"), lambda: SqliteStore(path)) * 2:
            with pytest.raises(StoreError):
                use()


def test_an_empty_file_that_never_was_a_store_becomes_one(path):
    path.touch()
    with closing(SqliteStore(path)) as store:
        assert store.swap("kind", "key", None, "value")


def test_pruning_takes_few_commits(path):
    def commits():
        return int.from_bytes(path.read_bytes()[24:28])

    with closing(SqliteStore(path)) as store:
        with closing(sqlite3.connect(path)) as db, db:
            db.executemany("INSERT INTO records VALUES ('kind', ?, '{}')", zip(range(2500)))
        before = commits()
        records.prune(store, "kind", lambda record: True)
        assert (store.items("kind"), commits() - before) == ({}, 3)


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_fork_does_not_wait_for_a_file_that_another_program_has_locked(path):
    with closing(SqliteStore(path)) as store, ThreadPoolExecutor() as pool:
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.execute("BEGIN EXCLUSIVE")
            swapped = pool.submit(store.swap, "kind", "key", None, "value")
            threading.Event().wait(0.3)
            if not (child := os.fork()):
                os._exit(0)
            os.waitpid(child, 0)
            assert not swapped.done()
        assert swapped.result()
