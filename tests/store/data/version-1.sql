-- A store as schema version 1 left it. Never regenerate this file.
CREATE TABLE agentguard_records (
    kind text, digest text, key text NOT NULL, value text NOT NULL, PRIMARY KEY (kind, digest)
);
CREATE TABLE agentguard_revision (revision bigint NOT NULL);
INSERT INTO agentguard_revision VALUES (0);
CREATE OR REPLACE FUNCTION agentguard_changed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('UPDATE %I.agentguard_revision SET revision = revision + 1', TG_TABLE_SCHEMA);
    NOTIFY agentguard;
    RETURN NULL;
END $$;
CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON agentguard_records
    FOR EACH ROW EXECUTE FUNCTION agentguard_changed();
CREATE TRIGGER emptied AFTER TRUNCATE ON agentguard_records
    EXECUTE FUNCTION agentguard_changed();
COMMENT ON TABLE agentguard_records IS 'agentguard schema 1';
INSERT INTO agentguard_records VALUES (
    'sample', '722026d7e476dc648c63d24791aa87691460b5374c3b5f6efc04aaa9fcc4dcf0', 'caf\xe9', 'kept'
);
