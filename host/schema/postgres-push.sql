-- Pushes in the caller's transaction, and returns the id of the event or of the one that had its key.
-- It sets no `millis`, so evq checks the row when it reads it. No client of evq calls this.
CREATE FUNCTION "{schema}".push(
  type text, worker text, payload json DEFAULT '{}', project text DEFAULT 'default', key text DEFAULT NULL
) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
  event_id bigint;
BEGIN
  -- As for evq's own pushes, this keeps a change of format out until the commit.
  LOCK TABLE "{schema}".evq_log IN ACCESS SHARE MODE;
  PERFORM pg_advisory_xact_lock(hashtext('evq log'), hashtext('{schema}'));
  SELECT id INTO event_id FROM "{schema}".events
  WHERE events.project = push.project AND events.key = push.key;
  IF NOT FOUND THEN
    event_id := nextval('"{schema}".event_ids');
    INSERT INTO "{schema}".events (id, timestamp, type, worker_id, project, key, payload)
    VALUES (event_id, floor(date_part('epoch', clock_timestamp())), type, worker, project, key, payload::text);
    PERFORM pg_notify('evq_{schema}', '');
  END IF;
  RETURN event_id;
END $$;
