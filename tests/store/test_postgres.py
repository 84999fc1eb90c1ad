import gc
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from agentguard.core.errors import StoreError
from tests.audit.logs import event
from tests.postgres_server import PASSWORD, eventually, retried

pytest.importorskip("psycopg")

import psycopg

from agentguard.audit.postgres import PostgresSink
from agentguard.store.postgres import PostgresStore


def failure(function):
    try:
        function()
    except StoreError as error:
        return "".join(traceback.format_exception(error))
    return None


def backends(postgres, url):
    query = "SELECT pid FROM pg_stat_activity WHERE application_name = %s"
    return postgres.sql(url, query, url.rpartition("=")[2])


@pytest.mark.parametrize("outage", ["stopped", "frozen"])
def test_a_long_outage_fails_every_method_until_it_ends(postgres, url, outage):
    with closing(PostgresStore(url)) as store:
        store.swap("kind", "key", None, "value")
    with closing(retried(lambda: PostgresStore(url, timeout=1))) as store:
        before = retried(store.revision)
        with getattr(postgres, outage)():
            reasons = [
                eventually(lambda: failure(store.revision)),
                failure(lambda: store.get("kind", "key")),
                failure(lambda: store.items("kind")),
                failure(lambda: store.swap("kind", "key", "value", None)),
            ]
        for reason in reasons:
            assert "unreachable for over 1 s" in reason
            assert PASSWORD not in reason
        eventually(lambda: not failure(store.revision))
        assert retried(lambda: store.get("kind", "key")) == "value"
        if outage == "stopped":
            assert retried(store.revision) != before


def test_a_change_whose_answer_is_lost_is_not_sent_again(postgres, url):
    with closing(retried(lambda: PostgresStore(url, timeout=1))) as store, postgres.frozen():
        assert "made or not" in failure(lambda: store.swap("kind", "key", None, "value"))


def test_a_short_outage_only_delays(postgres, url):
    with closing(PostgresStore(url, timeout=60)) as store, ThreadPoolExecutor() as pool:
        store.revision()
        with postgres.stopped():
            store.revision()
            swapped = pool.submit(store.swap, "kind", "key", None, "value")
        assert swapped.result()


def test_notifications_alone_carry_changes_also_after_a_lost_connection(postgres, url, monkeypatch):
    monkeypatch.setattr("agentguard.store.postgres.watcher._HEARTBEAT_SECONDS", 3600)
    with closing(PostgresStore(url, timeout=3600)) as store:
        for change in [
            "INSERT INTO agentguard_records VALUES ('a', 'b', 'c', 'd')",
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            " WHERE application_name = current_schema",
            "TRUNCATE agentguard_records",
        ]:
            before = store.revision()
            postgres.sql(url, change)
            eventually(lambda before=before: store.revision() != before)


def test_the_heartbeat_finds_a_change_that_was_not_announced(postgres, url):
    with closing(PostgresStore(url, timeout=60)) as store:
        before = store.revision()
        postgres.sql(url, "UPDATE agentguard_revision SET revision = 7")
        eventually(lambda: store.revision() != before)


@pytest.mark.parametrize("ending", ["close", "forget"])
def test_threads_and_connections_are_released(postgres, url, ending):
    others = set(threading.enumerate())
    store = PostgresStore(url)
    store.revision()
    assert len(backends(postgres, url)) == 2
    if ending == "close":
        store.close()
    else:
        del store
        gc.collect()
    eventually(lambda: set(threading.enumerate()) <= others and not backends(postgres, url))


@pytest.mark.parametrize("password", ["wrong-Zq7", "Zq7@Zq7", "Zq7/Zq7", "Zq7%zz", "Zq7 Zq7"])
def test_no_error_shows_a_password(postgres, password):
    reason = failure(lambda: PostgresStore(postgres.url().replace(PASSWORD, password)))
    assert "Zq7" not in reason
    assert "authentication failed" in reason or "percent-encoded" in reason


def test_another_schema_version_is_refused(postgres, url):
    PostgresStore(url).close()
    postgres.sql(url, "COMMENT ON TABLE agentguard_records IS 'agentguard schema 2'")
    assert "schema 2" in failure(lambda: PostgresStore(url))


def test_a_database_of_version_1_is_still_read(postgres, url):
    postgres.sql(url, (Path(__file__).parent / "data" / "version-1.sql").read_text())
    with closing(PostgresStore(url)) as store:
        assert store.get("sample", "café") == "kept"
        assert store.swap("sample", "café", "kept", None)


def test_the_documented_privileges_are_enough(postgres, url):
    PostgresStore(url).close()
    PostgresSink(url).close()
    postgres.sql(
        url,
        f"""CREATE ROLE worker LOGIN PASSWORD '{PASSWORD}';
        GRANT USAGE ON SCHEMA {url.rpartition("=")[2]} TO worker;
        GRANT SELECT, INSERT, UPDATE, DELETE ON agentguard_records TO worker;
        GRANT SELECT, UPDATE ON agentguard_revision TO worker;
        GRANT INSERT ON agentguard_audit TO worker;""",
    )
    worker = url.replace("//agent:", "//worker:")
    with closing(PostgresStore(worker)) as store, closing(PostgresSink(worker)) as sink:
        before = store.revision()
        assert store.swap("kind", "key", None, "value")
        assert store.revision() != before
        sink.emit(event(1))
        postgres.sql(url, "REVOKE INSERT ON agentguard_audit FROM worker")
        reason = failure(lambda: sink.emit(event(2)))
        assert "permission denied" in reason
        assert "grant this role" in reason


def test_a_missing_schema_is_answered_with_the_cure(postgres):
    url = f"{postgres.url()}?options=-csearch_path%3Dabsent"
    assert "CREATE SCHEMA" in failure(lambda: PostgresStore(url))


def test_the_sink_stores_any_text_once(postgres, url):
    awkward = {"a\0": "\0 \ud800 😀 \\u0000 '); --", "n": float("nan")}
    with closing(PostgresSink(url)) as sink:
        for each in [event(1), event(1), event(2, arguments=awkward)]:
            sink.emit(each)
    spelled = {"a\\u0000": "\\u0000 \\ud800 😀 \\u0000 '); --", "n": "NaN"}
    rows = postgres.sql(url, "SELECT event FROM agentguard_audit ORDER BY number")
    assert rows == [(event(1),), (event(2, arguments=spelled),)]


def test_the_sink_raises_in_an_outage_and_recovers(postgres, url):
    with closing(retried(lambda: PostgresSink(url, timeout=1))) as sink:
        with postgres.stopped():
            assert "unreachable" in failure(lambda: sink.emit(event(1)))
        retried(lambda: sink.emit(event(2)))
    assert postgres.sql(url, "SELECT id FROM agentguard_audit") == [("e2",)]


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_the_documented_url_works_through_pgbouncer_and_leaves_nothing_there(postgres, url, mode):
    state = (
        "SELECT current_setting('statement_timeout'), current_setting('search_path'),"
        " current_setting('transaction_isolation'), (SELECT count(*) FROM pg_listening_channels())"
    )
    with postgres.pooler(mode) as port, closing(PostgresStore(url)) as direct, ExitStack() as stack:
        pooled = url.replace(f":{postgres.port}/", f":{port}/")
        with closing(PostgresStore(pooled)) as store, closing(PostgresSink(pooled)) as sink:
            assert store.swap("kind", "key", None, "value")
            before = store.revision()
            assert direct.swap("kind", "key", "value", "changed")
            eventually(lambda: store.revision() != before)
            assert store.items("kind") == {"key": "changed"}
            sink.emit(event(1))
        assert postgres.sql(url, "SELECT id FROM agentguard_audit") == [("e1",)]
        # Open transactions, so that these clients hold all of the pool's connections at once.
        clients = [stack.enter_context(psycopg.connect(postgres.url(port=port))) for _ in range(5)]
        for client in clients:
            assert client.execute(state).fetchall() == postgres.sql(postgres.url(), state)


@pytest.mark.parametrize(
    "options",
    ["-c%20search_path%3D{}", "--search_path%3D{}", "-cwork_mem%3D1MB%20-csearch_path%3D{},public"],
)
def test_the_schema_is_taken_from_any_spelling_of_the_option(postgres, url, options):
    schema = url.rpartition("=")[2]
    with closing(PostgresStore(f"{postgres.url()}?options={options.format(schema)}")) as store:
        store.swap("kind", "key", None, "value")
    assert postgres.sql(url, "SELECT value FROM agentguard_records") == [("value",)]


def test_a_statement_that_was_given_up_does_not_take_effect_later(postgres, url):
    with closing(retried(lambda: PostgresStore(url, timeout=1))) as store:
        with psycopg.connect(url) as other:
            other.execute("LOCK agentguard_records")
            assert failure(lambda: store.swap("kind", "key", None, "value"))
            waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
            eventually(lambda: not postgres.sql(url, waiting))
        assert retried(lambda: store.items("kind")) == {}
