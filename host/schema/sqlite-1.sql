-- From format 0 to format 1. Every added column has a default, so busytown's inserts still work.
ALTER TABLE events ADD COLUMN project TEXT NOT NULL DEFAULT 'default';
ALTER TABLE events ADD COLUMN job_id INTEGER;
ALTER TABLE events ADD COLUMN key TEXT;
-- The milliseconds of `timestamp`. Only evq sets it, so it also marks the row as checked.
ALTER TABLE events ADD COLUMN millis INTEGER;
CREATE TRIGGER evq_edited AFTER UPDATE OF type, worker_id, payload, project ON events
BEGIN UPDATE events SET millis = NULL WHERE id = new.id; END;
CREATE INDEX evq_by_type ON events (type);
CREATE INDEX evq_by_project ON events (project) WHERE project <> 'default';
CREATE INDEX evq_by_job ON events (job_id) WHERE job_id NOT NULL;
CREATE UNIQUE INDEX evq_by_key ON events (project, key) WHERE key NOT NULL;

CREATE TABLE evq_leases (
  group_name TEXT NOT NULL,
  event_id INTEGER NOT NULL,
  state TEXT NOT NULL,
  worker_id TEXT NOT NULL,
  token INTEGER NOT NULL,
  attempt INTEGER NOT NULL,
  max_attempts INTEGER NOT NULL,
  backoff_ms INTEGER NOT NULL,
  lease_ms INTEGER NOT NULL,
  claimed_at_ms INTEGER NOT NULL,
  changed_at_ms INTEGER NOT NULL,
  due_at_ms INTEGER NOT NULL,
  error TEXT,
  PRIMARY KEY (group_name, event_id)
) WITHOUT ROWID;
CREATE INDEX evq_unfinished ON evq_leases (group_name, due_at_ms, event_id) WHERE state <> 'done';

CREATE TABLE evq_records (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE evq_log (pruned INTEGER NOT NULL);
INSERT INTO evq_log VALUES (0);
