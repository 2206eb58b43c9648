//! The statements that wait for the sync of a commit which has already freed its locks.

use super::settings::SYNCED;
use super::statement::Statement;

/// Writes a few bytes to the WAL, so that its transaction waits for the sync of all before it.
const WRITE: &str = "pg_logical_emit_message(true, 'evq', '')";

/// The shortest time that the server can sleep.
const PAUSE_SECONDS: &str = "0.001";

pub fn at_once() -> Statement {
    Statement::new(format!("SELECT {WRITE}, {SYNCED}"))
}

/// Whether the statement has taken longer than the pause. If it waited for a lock, then others are
/// in line, and a pause after the commit only takes the place of the next such wait.
pub fn has_stood_in_line() -> String {
    format!("clock_timestamp() - statement_timestamp() > interval '{PAUSE_SECONDS} s'")
}

/// Pauses, and syncs only if nobody has done so meanwhile. The server's own sync says nothing of a
/// synchronous standby, so with one there is nothing to pause for.
pub fn after_pause() -> Statement {
    Statement::new(format!(
        "SELECT CASE WHEN current_setting('synchronous_standby_names') <> '' THEN {WRITE} \
           WHEN pg_sleep({PAUSE_SECONDS}) IS NULL THEN NULL \
           WHEN pg_current_wal_flush_lsn() < written THEN {WRITE} END, {SYNCED} \
         FROM pg_current_wal_insert_lsn() AS written"
    ))
}

/// Fails where `after_pause` would, as some hosted servers keep their WAL to themselves.
pub fn trial_of_pause() -> Statement {
    Statement::new("SELECT pg_sleep(0), pg_current_wal_flush_lsn(), pg_current_wal_insert_lsn()")
}
