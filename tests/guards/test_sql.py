import sqlite3

import pytest

from agentguard import PolicyError, ToolSpec, guarded
from agentguard.approval import Answer
from tests.support import Person, echo, make_gate

pytest.importorskip("sqlglot")

from agentguard.guards.sql.statements import queries

READS = """
SELECT * FROM orders WHERE id = ?;
select count(*), max(total), lower(note) from orders group by note having count(*) > 1
SELECT 'a; DROP TABLE orders' AS text -- and a note (to self)
WITH big AS (SELECT * FROM orders WHERE total > 5) SELECT * FROM big UNION SELECT * FROM orders
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5) SELECT * FROM n
SELECT strftime('%Y', 'now'), date('now', '-1 day'), coalesce(note, ''), round(total) FROM orders
SELECT row_number() OVER (ORDER BY id), CAST(total AS TEXT) FROM orders /* all */ ; SELECT 2
SELECT id FROM orders o WHERE EXISTS (SELECT 1 FROM users u WHERE u.id IN (o.id, 2))
VALUES (1, 2)
EXPLAIN SELECT * FROM orders
EXPLAIN QUERY PLAN DELETE FROM orders
PRAGMA table_info(orders)
PRAGMA user_version
""".strip().split("\n")

CASES = [
    ("sqlite", "SELECT 1; DELETE FROM orders WHERE id = 1", "delete orders"),
    ("sqlite", "PRAGMA user_version = 3", "pragma user_version"),
    ("sqlite", "PRAGMA journal_mode(wal)", "pragma journal_mode"),
    ("sqlite", "PRAGMA optimize", "pragma optimize"),
    ("sqlite", "SELECT load_extension('x')", "call load_extension"),
    ("sqlite", "INSERT OR REPLACE INTO t VALUES (1)", "insert t, update t"),
    ("sqlite", "REPLACE INTO t VALUES (1)", "insert t, update t"),
    ("sqlite", "ATTACH 'x.db' AS x", "unknown"),
    ("sqlite", "VACUUM INTO 'copy.db'", "unknown"),
    ("postgres", "WITH d AS (DELETE FROM t WHERE a = 1 RETURNING *) SELECT * FROM d", "delete t"),
    ("postgres", "WITH d AS (UPDATE t SET a = 1 RETURNING *) SELECT 1", "!update t"),
    ("postgres", "SELECT * INTO copy FROM t", "create copy"),
    ("postgres", "EXPLAIN ANALYZE DELETE FROM t", "!delete t"),
    ("postgres", "EXPLAIN (ANALYZE, BUFFERS) UPDATE t SET a = 1 WHERE b = 2", "update t"),
    ("postgres", "EXPLAIN ANALYZE SELECT 1", ""),
    ("postgres", "SELECT nextval('s'), pg_sleep(9)", "call nextval, call pg_sleep"),
    ("postgres", "SELECT mine.lower(a), pg_catalog.upper(a) FROM t", "call mine.lower"),
    ("postgres", "SELECT * FROM mine.md5(1)", "call mine.md5"),
    ("postgres", "SELECT * FROM dblink('host', 'q') AS t(a int)", "call dblink"),
    ("postgres", "SELECT read_csv('/x')", "call read_csv"),
    ("postgres", "SELECT * FROM t FOR UPDATE", "lock"),
    ("postgres", "SELECT date_trunc('day', now()), a->>'k', a::int FROM t WHERE b = %s", ""),
    ("postgres", "SHOW search_path", ""),
    ("postgres", "SHOW search_path; DROP TABLE t", "!drop t"),
    ("postgres", 'INSERT INTO s."T" (a) SELECT a FROM u', "insert s.T"),
    ("postgres", "INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING", "insert t"),
    (
        "postgres",
        "INSERT INTO t VALUES (1) ON CONFLICT (a) DO UPDATE SET a = 2",
        "insert t, update t",
    ),
    ("postgres", "UPDATE t SET a = u.a FROM u WHERE t.id = u.id", "update t"),
    ("postgres", "MERGE INTO t USING u ON t.a = u.a WHEN MATCHED THEN UPDATE SET a = 1", "merge t"),
    ("postgres", "DELETE FROM t WHERE 1 = 1", "!delete t"),
    ("postgres", "DELETE FROM t WHERE (id = id)", "!delete t"),
    ("postgres", "DELETE FROM t WHERE id = 1 OR true", "!delete t"),
    ("postgres", "DELETE FROM t WHERE 1 = 1 AND id = 2", "delete t"),
    ("postgres", "UPDATE t SET a = (SELECT 1 FROM u WHERE b = 2)", "!update t"),
    ("postgres", "TRUNCATE a, b", "!truncate a, !truncate b"),
    ("postgres", "DROP TABLE IF EXISTS a, b CASCADE", "!drop a, !drop b"),
    ("postgres", "DROP OWNED BY me", "!drop, unknown"),
    ("postgres", "ALTER TABLE t DROP COLUMN a", "!alter t"),
    ("postgres", "ALTER TABLE t ADD COLUMN a int", "alter t"),
    ("postgres", "CREATE TABLE t (a varchar(5))", "create t"),
    ("postgres", "GRANT SELECT ON t TO me", "grant t"),
    ("postgres", "BEGIN; COMMIT", "transaction"),
    ("postgres", "DO $$ BEGIN PERFORM 1; END $$", "unknown"),
    ("postgres", "COPY t TO PROGRAM 'cat'", "unknown"),
    ("postgres", "SET ROLE admin", "unknown"),
    ("postgres", "SELECT 1 -- x\rDELETE FROM t", "unknown"),
    ("postgres", "", "unknown"),
    ("postgres", "SELECT " + "(" * 3000 + "1" + ")" * 3000, "unknown"),
    ("postgres", "SELECT * FROM a" + " JOIN b" * 50, "unknown"),
    ("postgres", "SELECT " + "STRUCT(" * 30 + "1" + ")" * 30, "unknown"),
    ("mysql", "SELECT 1 /*! ; DROP TABLE t */", "unknown"),
    ("mysql", "SELECT * FROM t INTO OUTFILE '/x'", "unknown"),
    ("mysql", "SELECT sleep(5)", "call sleep"),
    ("mysql", "UPDATE a, b SET b.x = 1 WHERE a.id = 1", "update a, update b"),
    ("mysql", "EXPLAIN ANALYZE DELETE FROM t", "!delete t"),
    ("mysql", "SHOW TABLES; DESCRIBE `t`", ""),
    ("tsql", "UPDATE x SET a = 1 FROM users x WHERE id = 1", "update users, update x"),
    ("tsql", "SELECT 1 SHUTDOWN", "unknown"),
    ("tsql", "SELECT 1 DROP TABLE t", "unknown"),
    ("tsql", "SELECT 1 DELETE FROM t", "unknown"),
    ("tsql", "SELECT * FROM t EXEC ('DROP TABLE t')", "unknown"),
    ("tsql", "SELECT * FROM (SELECT 1 AS a) x JOIN t execute (a)", "unknown"),
    ("postgres", "WITH open AS (SELECT max(p) AS close FROM t) SELECT close FROM open AS go", ""),
    ("tsql", "SELECT * FROM t WITH (UPDLOCK)", "lock"),
    ("tsql", "SELECT * FROM t WITH (NOLOCK)", ""),
    ("tsql", "UPDATE t SET a = 1 OUTPUT inserted.a INTO log WHERE b = 1", "insert log, update t"),
    ("tsql", "UPDATE x SET a = 1 FROM (SELECT * FROM u) x WHERE b = 1", "update u, update x"),
    (
        "tsql",
        "WITH w AS (SELECT * FROM u), x AS (SELECT * FROM w) DELETE FROM x WHERE a = 1",
        "delete u, delete w, delete x",
    ),
    ("tsql", "SELECT NEXT VALUE FOR s", "call nextval"),
    ("tsql", "SELECT TOP (5) [a] FROM t", ""),
    ("snowflake", "CREATE OR REPLACE TABLE t (a int)", "!create t"),
    ("snowflake", "INSERT OVERWRITE INTO t SELECT 1", "!insert t"),
]


def changes(text, dialect):
    """What is not a read, with `!` before what counts as `database_delete`."""
    found = {}
    for query in queries(text, dialect):
        name = f"{query.verb or 'unknown'} {query.name}".strip()
        if not query.reads:
            found.setdefault(name, "!" * (query.category == "database_delete") + name)
    return ", ".join(sorted(found.values()))


@pytest.mark.parametrize("dialect", ["sqlite", None])
@pytest.mark.parametrize("text", READS)
def test_a_read_is_one_to_sqlite_too(text, dialect):
    assert changes(text, dialect) == ""
    database = sqlite3.connect(":memory:")
    database.executescript("CREATE TABLE orders(id, total, note); CREATE TABLE users(id)")
    database.executescript(f"PRAGMA query_only = 1; {text}")
    database.close()


@pytest.mark.parametrize(("dialect", "text", "expected"), CASES, ids=lambda value: value[:50])
def test_what_is_not_provably_a_read(dialect, text, expected):
    assert changes(text, dialect) == expected
    assert changes(text, None) or not expected


@pytest.mark.parametrize(
    "text",
    [
        r"SELECT 'a\'; DELETE FROM t; -- '",
        r"SELECT 'a\''; DELETE FROM t; -- '",
        "SELECT 1 --1; DELETE FROM t",
        "SELECT 1 /* /* */; DELETE FROM t; -- */",
        "SELECT $$; DELETE FROM t; $$",
        "SELECT a[']; DELETE FROM t; --']",
    ],
)
def test_with_no_dialect_no_server_can_find_a_second_statement(text):
    assert changes(text, None)


def database(tmp_path, **keys):
    gate = make_gate(tmp_path, **keys)
    gate.register("db", ToolSpec(sql="query", dialect="postgres"))
    return gate, lambda query: gate.check("db", {"query": query})


def test_rules_name_kinds_and_tables(tmp_path):
    _, check = database(tmp_path, allow=["sql(write)"], deny=["sql(schema)", "sql(read pay)"])
    assert check("SELECT 1").allowed and check("DELETE FROM t WHERE id = 1").allowed
    assert check("DELETE FROM t").rule == "category.database_delete"
    assert "has no condition" in check("UPDATE t SET a = 1 WHERE 1 = 1").reason
    assert check("CREATE TABLE t (a int)").rule == "deny:sql(schema)"
    assert check("DO $$ x $$").verdict == "deny"
    assert check("WITH pay AS (SELECT 1) SELECT * FROM pay").allowed
    for text in (
        "SELECT * FROM public.PAY",
        "INSERT INTO t SELECT * FROM pay",
        "SELECT 1 WHERE 91000 IN pay",
        "WITH t AS (SELECT * FROM pay) UPDATE t SET a = (SELECT max(a) FROM t) WHERE b = 1",
        "WITH pay AS (SELECT * FROM pay) SELECT * FROM pay",
        "WITH a AS (SELECT * FROM pay), pay AS (SELECT 1) SELECT * FROM a",
        "UPDATE pay SET a = a WHERE a > 0 RETURNING *",
    ):
        assert check(text).rule == "deny:sql(read pay)", text


def test_always_on_an_update_covers_that_table_alone(tmp_path):
    person = Person(Answer.ALWAYS)
    gate, check = database(tmp_path, approver=person)
    gate.call("db", {"query": "UPDATE orders SET paid = true WHERE id = 1"}, echo)
    gate.call("db", {"query": "DROP TABLE old"}, echo)
    assert [grant.rule for grant in gate.grants.list()] == ["sql(update orders) in db"]
    assert check("update Orders set note = 'x' where id = 2").allowed
    for text in (
        "UPDATE users SET admin = true WHERE id = 1",
        "UPDATE other.orders SET paid = true WHERE id = 1",
        "UPDATE orders SET paid = true",
        "UPDATE orders SET paid = wipe() WHERE id = 1",
        "DELETE FROM orders WHERE id = 1",
    ):
        assert check(text).verdict == "ask", text


def test_a_plans_pattern_takes_no_second_statement(tmp_path):
    gate, check = database(tmp_path, mode="plan", approver=Person(Answer.ONCE))
    step = {"tool": "db", "patterns": {"query": "DELETE FROM t WHERE id = *"}}
    gate.current_session.propose([step])
    assert check("DELETE FROM t WHERE id = 7").allowed
    assert not check("DELETE FROM t WHERE id = 7; DROP TABLE t").allowed
    assert not check("DELETE FROM t WHERE id = 7 OR true").allowed


def test_mistakes_are_refused_at_set_up(tmp_path, caplog):
    with pytest.raises(PolicyError, match="Did you mean `write`"):
        make_gate(tmp_path, deny=["sql(writes)"])
    with pytest.raises(PolicyError, match="no such argument"):
        guarded(lambda text: None, sql="query")
    with pytest.raises(PolicyError, match="dialect cannot be"):
        ToolSpec(runs="command", dialect="postgres")
    queries("CREATE ROLE me PASSWORD 'hunter2'", "postgres")
    assert "hunter2" not in caplog.text
