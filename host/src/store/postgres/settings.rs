//! The server's settings that evq's statements count on.

/// Each statement is written for one index, and these leave the planner no other way. So plans do
/// not depend on statistics, and one that was made for an empty table stays good. No step is long,
/// but a wait for a lock must not be cut short by a limit that was meant for other programs.
const SETTINGS: &str = "('enable_seqscan', 'off'), ('enable_bitmapscan', 'off'), \
    ('enable_sort', 'off'), ('jit', 'off'), ('plan_cache_mode', 'force_generic_plan'), \
    ('max_parallel_workers_per_gather', '0'), ('statement_timeout', '0'), \
    ('default_transaction_isolation', 'read committed')";

/// Makes the open transaction's commit wait for the sync. It first undoes the two below, so that a
/// stricter setting of the server's comes back.
pub const SYNCED: &str = "CASE WHEN current_setting('synchronous_commit') <> 'off' THEN '' \
    WHEN set_config('synchronous_commit', NULL, true) <> 'off' THEN '' \
    ELSE set_config('synchronous_commit', 'on', true) END";
pub const UNSYNCED: &str = "set_config('synchronous_commit', 'off', true)";
pub const UNSYNCED_FROM_NOW_ON: &str = "set_config('synchronous_commit', 'off', false)";

/// A query that makes the settings which the server knows, and whose first value is not null.
fn select(is_local: bool, added: &str) -> String {
    format!(
        "SELECT count(set_config(name, value, {is_local})){added} \
         FROM (VALUES {SETTINGS}) AS wanted (name, value) \
         WHERE current_setting(name, true) IS NOT NULL"
    )
}

pub fn for_session() -> String {
    select(false, "")
}

/// Its second value is the time at which the server was started.
pub fn for_transaction() -> String {
    select(true, ", pg_postmaster_start_time()")
}
