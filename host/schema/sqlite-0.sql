-- The tables that evq shares with busytown. A file with only these is format 0.
CREATE TABLE events (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  timestamp INTEGER NOT NULL DEFAULT (unixepoch()),
  type TEXT NOT NULL,
  worker_id TEXT NOT NULL,
  payload TEXT NOT NULL DEFAULT '{}'
);
CREATE TABLE worker_cursors (
  worker_id TEXT PRIMARY KEY,
  since INTEGER NOT NULL DEFAULT 0,
  timestamp INTEGER NOT NULL DEFAULT (unixepoch())
);
CREATE TABLE claims (
  event_id INTEGER PRIMARY KEY,
  worker_id TEXT NOT NULL,
  claimed_at INTEGER NOT NULL DEFAULT (unixepoch())
);
