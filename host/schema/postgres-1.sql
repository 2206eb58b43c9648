-- Format 1. `{schema}` stands for the store's schema, whose name needs no escapes.
CREATE TABLE "{schema}".evq_log (
  format integer NOT NULL,
  pruned bigint NOT NULL,
  -- Ids up to here were given out, even if no event has them now.
  given bigint NOT NULL
);
INSERT INTO "{schema}".evq_log VALUES (1, 0, 0);

CREATE SEQUENCE "{schema}".event_ids;
CREATE TABLE "{schema}".events (
  id bigint PRIMARY KEY,
  timestamp bigint NOT NULL,
  job_id bigint,
  -- Null in rows that evq copied from another program and has not checked.
  millis smallint,
  type text COLLATE "C" NOT NULL,
  worker_id text COLLATE "C" NOT NULL,
  project text COLLATE "C" NOT NULL,
  key text COLLATE "C",
  -- Not json or jsonb, which would refuse or rewrite some of what evq keeps token for token.
  payload text,
  -- In place of `payload`, for a copied row whose bytes are no PostgreSQL text.
  payload_bytes bytea
);
CREATE INDEX by_type ON "{schema}".events (type, id);
CREATE INDEX by_project ON "{schema}".events (project, id) WHERE project <> 'default';
CREATE INDEX by_job ON "{schema}".events (job_id, id) WHERE job_id IS NOT NULL;
CREATE UNIQUE INDEX by_key ON "{schema}".events (project, key) WHERE key IS NOT NULL;

CREATE TABLE "{schema}".cursors (worker_id text COLLATE "C" PRIMARY KEY, since bigint NOT NULL);
CREATE TABLE "{schema}".marks (
  event_id bigint PRIMARY KEY,
  worker_id text NOT NULL,
  claimed_at bigint NOT NULL
);
CREATE TABLE "{schema}".leases (
  group_name text COLLATE "C" NOT NULL,
  event_id bigint NOT NULL,
  state text NOT NULL,
  worker_id text NOT NULL,
  token bigint NOT NULL,
  attempt bigint NOT NULL,
  max_attempts bigint NOT NULL,
  backoff_ms bigint NOT NULL,
  lease_ms bigint NOT NULL,
  claimed_at_ms bigint NOT NULL,
  changed_at_ms bigint NOT NULL,
  due_at_ms bigint NOT NULL,
  error text,
  PRIMARY KEY (group_name, event_id)
);
CREATE INDEX unfinished ON "{schema}".leases (group_name, due_at_ms, event_id) WHERE state <> 'done';
CREATE TABLE "{schema}".records (key text COLLATE "C" PRIMARY KEY, value text NOT NULL);

-- Takes the lock that orders the log, and answers the time in Unix milliseconds. The lock lasts
-- until the commit is visible, so no id can appear after a higher one.
CREATE FUNCTION "{schema}".lock_log(durable boolean, patience text) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
  ignored text := set_config('lock_timeout', patience, true);
BEGIN
  IF durable = (current_setting('synchronous_commit') = 'off') THEN
    ignored := set_config('synchronous_commit', CASE WHEN durable THEN 'on' ELSE 'off' END, true);
  END IF;
  ignored := pg_notify('evq_{schema}', '');
  ignored := pg_advisory_xact_lock(hashtext('evq log'), hashtext('{schema}'));
  RETURN floor(date_part('epoch', clock_timestamp()) * 1000);
END $$;

-- `append` for one event with no key, which is most of them. The insert is set up before the lock
-- is taken, and gets its id after.
CREATE FUNCTION "{schema}".append_one(
  durable boolean, patience text, new_type text, worker text, new_project text, body text, job bigint
) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
  new_id bigint;
BEGIN
  INSERT INTO "{schema}".events
  SELECT nextval('"{schema}".event_ids'), now_ms / 1000, job, now_ms % 1000, new_type, worker,
    new_project, NULL, body
  FROM "{schema}".lock_log(durable, patience) AS now_ms RETURNING id INTO new_id;
  RETURN new_id;
END $$;

-- Answers each event's id, or where its key was used, the first one's id negated.
CREATE FUNCTION "{schema}".append(
  durable boolean, patience text,
  types text[], workers text[], projects text[], keys text[], payloads text[], jobs bigint[]
) RETURNS bigint[]
LANGUAGE plpgsql AS $$
DECLARE
  now_ms bigint := "{schema}".lock_log(durable, patience);
  ids bigint[];
  found_id bigint;
BEGIN
  FOR i IN 1 .. cardinality(types) LOOP
    IF keys[i] IS NOT NULL THEN
      SELECT id INTO found_id FROM "{schema}".events WHERE project = projects[i] AND key = keys[i];
      IF FOUND THEN
        ids[i] := -found_id;
        CONTINUE;
      END IF;
    END IF;
    ids[i] := nextval('"{schema}".event_ids');
    INSERT INTO "{schema}".events VALUES (
      ids[i], now_ms / 1000, jobs[i], now_ms % 1000, types[i], workers[i], projects[i], keys[i], payloads[i]
    );
  END LOOP;
  RETURN ids;
END $$;

-- The read of a follower that has caught up: the bounds in a row with id 0, and then the next
-- events. As a function it keeps its plans, which behind a pooler a prepared statement cannot.
-- STABLE gives its queries one snapshot. The setting keeps a plan made for an empty table good.
CREATE FUNCTION "{schema}".latest(
  record_key text, after bigint, through bigint, max_events bigint, max_bytes bigint
) RETURNS SETOF "{schema}".events
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off AS $$
DECLARE
  event "{schema}".events;
BEGIN
  RETURN QUERY SELECT 0::bigint, greatest(given, (SELECT max(id) FROM "{schema}".events)), pruned,
    NULL::smallint, tableoid::text, (SELECT value FROM "{schema}".records WHERE key = record_key),
    NULL, NULL, NULL, NULL::bytea FROM "{schema}".evq_log;
  FOR event IN SELECT * FROM "{schema}".events WHERE id > after AND id <= through ORDER BY id LOOP
    RETURN NEXT event;
    max_events := max_events - 1;
    max_bytes := max_bytes - coalesce(octet_length(event.payload), octet_length(event.payload_bytes));
    EXIT WHEN max_events <= 0 OR max_bytes <= 0;
  END LOOP;
END $$;
