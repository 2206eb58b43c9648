//! The advisory locks that order the writers.
//!
//! One orders the appends, and one every other change, so pushes do not wait for claims.
//! A transaction of one group shares the second, and takes one for its group.

use super::statement::Statement;

/// The server queues waiters fairly, so a short wait there beats retries. A longer one is left to
/// the component, which can still hear signals.
pub const SHORT_WAIT: &str = "100ms";
/// For a lock that is needed in the middle of a transaction. It outlasts a frozen holder.
pub const LONG_WAIT: &str = "21s";
/// A client that freezes with a lock holds up the others for no longer than this.
const FROZEN_AFTER: &str = "20s";

/// A `CASE` that is sure to fall through makes the server evaluate these in order.
fn in_order(steps: &[String]) -> String {
    let steps = steps.iter().map(|step| format!("WHEN ({step})::text IS NULL THEN false "));
    format!("CASE {}ELSE true END", String::from_iter(steps))
}

fn take(name: &str, schema: &str) -> String {
    format!("pg_advisory_xact_lock(hashtext({name}), hashtext('{schema}'))")
}

fn wait_up_to(time: &str) -> String {
    format!("set_config('lock_timeout', '{time}', true)")
}

/// For a transaction in which the server may have to wait for its client.
pub fn end_if_idle() -> String {
    format!("set_config('idle_in_transaction_session_timeout', '{FROZEN_AFTER}', true)")
}

/// Takes a first step, if there is one, and locks all state or only that of one group.
pub fn state(schema: &str, group: Option<&str>, first_step: Option<String>) -> Statement {
    let mut steps = Vec::from_iter(first_step);
    steps.extend([wait_up_to(SHORT_WAIT), end_if_idle()]);
    let Some(group) = group else {
        steps.push(take("'evq state'", schema));
        return Statement::new(format!("SELECT {}", in_order(&steps)));
    };
    steps
        .push(format!("pg_advisory_xact_lock_shared(hashtext('evq state'), hashtext('{schema}'))"));
    steps.push(take("'evq group ' || $1", schema));
    Statement::new(format!("SELECT {}", in_order(&steps))).text(group)
}

/// A condition that takes some first steps, locks the log and is true. The lock lasts until the
/// commit is visible, so no id can appear after a higher one.
pub fn log_condition(schema: &str, wait: &str, mut steps: Vec<String>) -> String {
    steps.extend([wait_up_to(wait), take("'evq log'", schema)]);
    in_order(&steps)
}

pub fn log(schema: &str, wait: &str) -> Statement {
    Statement::new(format!("SELECT {}", log_condition(schema, wait, vec![end_if_idle()])))
}

/// Ends the sessions that hold a lock of this store while their clients are stuck in the middle of
/// a statement. The server's own limit covers only the time between statements.
pub fn end_frozen_holders(schema: &str) -> Statement {
    Statement::new(format!(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
         WHERE datname = current_database() AND state = 'active' \
           AND wait_event IN ('ClientRead', 'ClientWrite') \
           AND state_change < now() - interval '{FROZEN_AFTER}' \
           AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted \
                       AND objsubid = 2 AND objid = hashtext('{schema}')::oid)"
    ))
}
