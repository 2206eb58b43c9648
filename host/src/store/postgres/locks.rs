//! The advisory locks that order the writers.
//!
//! One orders the appends, and one every other change, so pushes do not wait for claims.
//! A transaction of one group shares the second, and takes one for its group.

use super::flush;
use super::statement::Statement;

/// The server queues waiters fairly, so a short wait there beats retries. A longer one is left to
/// the component, which can still hear signals.
pub const SHORT_WAIT: &str = "100ms";
/// For a lock that is needed in the middle of a transaction. It outlasts a frozen holder.
pub const LONG_WAIT: &str = "21s";
const NO_LIMIT: &str = "0";
/// A client that freezes with a lock holds up the others for no longer than this.
const FROZEN_AFTER: &str = "20s";

/// A `CASE` that is sure to fall through makes the server evaluate the steps in order, and then the result.
fn in_order(steps: &[String], result: &str) -> String {
    let steps = steps.iter().map(|step| format!("WHEN ({step}) IS NULL THEN false "));
    format!("CASE {}ELSE {result} END", String::from_iter(steps))
}

fn key(name: &str, schema: &str) -> String {
    format!("hashtext({name}), hashtext('{schema}')")
}

fn take(name: &str, schema: &str) -> String {
    format!("pg_advisory_xact_lock({})", key(name, schema))
}

fn share(name: &str, schema: &str) -> String {
    format!("pg_advisory_xact_lock_shared({})", key(name, schema))
}

fn wait_up_to(time: &str) -> String {
    format!("set_config('lock_timeout', '{time}', true)")
}

/// For a transaction in which the server may have to wait for its client.
pub fn end_if_idle() -> String {
    format!("set_config('idle_in_transaction_session_timeout', '{FROZEN_AFTER}', true)")
}

/// Takes a first step, if there is one, and locks all state or only that of one group.
/// Selects whether it waited in line for a group.
pub fn state(schema: &str, group: Option<&str>, first_step: Option<String>) -> Statement {
    let mut steps = Vec::from_iter(first_step);
    steps.extend([wait_up_to(SHORT_WAIT), end_if_idle()]);
    let Some(group) = group else {
        steps.push(take("'evq state'", schema));
        return Statement::new(format!("SELECT {}", in_order(&steps, "false")));
    };
    steps.push(share("'evq state'", schema));
    steps.push(take("'evq group ' || $1", schema));
    Statement::new(format!("SELECT {}", in_order(&steps, &flush::has_stood_in_line()))).text(group)
}

/// Takes some first steps, locks the log and is true. The lock lasts until the commit is visible,
/// so no id can appear after a higher one.
fn log_condition(schema: &str, wait: &str, mut steps: Vec<String>) -> String {
    steps.extend([wait_up_to(wait), take("'evq log'", schema)]);
    in_order(&steps, "true")
}

pub fn log(schema: &str, wait: &str) -> Statement {
    Statement::new(format!("SELECT {}", log_condition(schema, wait, vec![end_if_idle()])))
}

/// What the insert of one event must evaluate before it takes its id, and after it has written.
pub struct AroundInsert {
    pub before: String,
    pub after: String,
}

/// For an insert that has the log to itself. It sets a limit only if it has to wait.
pub fn alone(schema: &str, first_steps: &[String]) -> AroundInsert {
    let at_once = format!("pg_try_advisory_xact_lock({})", key("'evq log'", schema));
    let by_waiting = log_condition(schema, SHORT_WAIT, Vec::new());
    let lock = format!("CASE WHEN {at_once} THEN true ELSE {by_waiting} END");
    AroundInsert { before: in_order(first_steps, &lock), after: "true".into() }
}

/// For an insert that may be written while the one before it is synced.
///
/// Such inserts share the log's lock, which keeps all other appends out. Each holds a second lock
/// while it takes its id, and lets go of that only once it has a third, which lasts until its commit
/// is visible. So they commit in the order of their ids.
///
/// Only a lock of the session can be freed that early, so `LEAVE_RELAY` must follow a failure. The last
/// wait is for a sync, so like a commit it has no limit. Giving up would leave a gap in the ids.
///
/// The value of `after` says whether the second lock went straight to another insert.
pub fn in_relay(schema: &str, mut first_steps: Vec<String>) -> AroundInsert {
    let id = key("'evq id'", schema);
    first_steps.extend([
        wait_up_to(SHORT_WAIT),
        share("'evq log'", schema),
        format!("pg_advisory_lock({id})"),
    ]);
    let unlock = format!("pg_advisory_unlock({id})");
    let is_followed =
        format!("CASE WHEN pg_try_advisory_lock({id}) THEN NOT {unlock} ELSE true END");
    let last_steps = [wait_up_to(NO_LIMIT), take("'evq commit'", schema), unlock];
    AroundInsert {
        before: in_order(&first_steps, "true"),
        after: in_order(&last_steps, &is_followed),
    }
}

/// Frees the lock that an insert in the relay still holds if it has failed.
pub const LEAVE_RELAY: &str = "pg_advisory_unlock_all()";

/// Ends the sessions that hold a lock of this store while their clients are stuck in the middle of
/// a statement, or before `LEAVE_RELAY`. The server's own limit covers only the time between the
/// statements of a transaction.
///
/// It reads the locks first. Otherwise a client that had long been idle could take one in between.
pub fn end_frozen_holders(schema: &str) -> Statement {
    Statement::new(format!(
        "SELECT pg_terminate_backend(held.pid) \
         FROM pg_locks AS held, pg_stat_get_activity(held.pid) AS session \
         WHERE locktype = 'advisory' AND granted AND objsubid = 2 AND objid = hashtext('{schema}')::oid \
           AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) \
           AND session.pid = held.pid AND wait_event IN ('ClientRead', 'ClientWrite') \
           AND state_change < now() - interval '{FROZEN_AFTER}' \
           AND (state = 'active' OR classid = hashtext('evq id')::oid)"
    ))
}
