"""The tables on PostgreSQL."""

from collections.abc import Sequence

# Script n takes the schema from version n to n + 1. A released script never changes.
# Text is compared by its bytes, as in SQLite, whatever the database's locale is.
MIGRATIONS: Sequence[str] = (
    r"""
    -- An entry of an index has at most 2,704 bytes, so a long text is there as its hash.
    CREATE FUNCTION bounded(text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
        SELECT CASE WHEN octet_length($1) < 256 THEN $1 ELSE repeat('#', 192)
            || encode(sha256(decode(replace($1, E'\\', E'\\\\'), 'escape')), 'hex') END
    $$;
    -- The operators refuse JSON that has a NUL anywhere, so that is escaped as it is in a column.
    CREATE FUNCTION readable(text) RETURNS json LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
        SELECT CASE WHEN strpos($1, E'\\u000') = 0 THEN $1 ELSE replace(replace(
            replace($1, E'\\\\', E'\\u005c'), E'\\u0001', E'\\u0001\\u0002'
        ), E'\\u0000', E'\\u0001\\u0001') END::json
    $$;
    CREATE TABLE runs (
        sequence BIGINT PRIMARY KEY, id TEXT COLLATE "C" NOT NULL UNIQUE,
        name TEXT COLLATE "C" NOT NULL, state TEXT COLLATE "C" NOT NULL, ended FLOAT8,
        record TEXT COLLATE "C" NOT NULL
    );
    CREATE INDEX runs_by_name ON runs (name, sequence);
    CREATE INDEX runs_by_end ON runs (ended);
    CREATE TABLE executors (
        run TEXT COLLATE "C" NOT NULL, grp TEXT COLLATE "C" NOT NULL, idx BIGINT NOT NULL,
        state TEXT COLLATE "C" NOT NULL, record TEXT COLLATE "C" NOT NULL, ended FLOAT8
    );
    CREATE UNIQUE INDEX executors_by_key ON executors (run, idx, bounded(grp));
    CREATE INDEX executors_by_end ON executors (ended) WHERE ended IS NOT NULL;
    CREATE INDEX executors_on_node ON executors (run) WHERE state IN ('starting', 'running');
    CREATE TABLE entries (
        kind TEXT COLLATE "C" NOT NULL, key TEXT COLLATE "C" NOT NULL,
        record TEXT COLLATE "C" NOT NULL
    );
    CREATE UNIQUE INDEX entries_by_key ON entries (kind, bounded(key));
    CREATE TABLE usage (
        period BIGINT NOT NULL, started FLOAT8 NOT NULL, ended FLOAT8 NOT NULL,
        queue TEXT COLLATE "C" NOT NULL, owner TEXT COLLATE "C" NOT NULL,
        application TEXT COLLATE "C" NOT NULL, model TEXT COLLATE "C" NOT NULL,
        gpu_seconds FLOAT8 NOT NULL, cpu_seconds FLOAT8 NOT NULL
    );
    CREATE UNIQUE INDEX usage_by_key ON usage (
        period, ended, started, bounded(queue), bounded(owner), bounded(application), bounded(model)
    );
    CREATE TABLE events (
        sequence BIGINT PRIMARY KEY, time FLOAT8 NOT NULL, application TEXT COLLATE "C",
        run TEXT COLLATE "C", preemptor TEXT COLLATE "C", preemptor_run TEXT COLLATE "C",
        nodes TEXT COLLATE "C" NOT NULL, record TEXT COLLATE "C" NOT NULL
    );
    """,
)

# By table, the columns of its key that its index has as `bounded`.
UNBOUNDED = {
    "executors": ("grp",),
    "entries": ("key",),
    "usage": ("queue", "owner", "application", "model"),
}
