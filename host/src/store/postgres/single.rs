//! Commits the insert of one event as a transaction of its own, and wakes the sleepers.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::locks::{self, AroundInsert};
use super::row::Row;
use super::session::Session;
use super::settings::{SYNCED, UNSYNCED};
use super::statement::Statement;
use crate::store::Stored;
use crate::wit::Intent;

/// For this long after its own notification, a pusher may leave the next ones to those behind it.
/// So while the line never ends, an event waits about this long for a notification at most.
const QUIET_FOR: Duration = Duration::from_millis(10);

/// What a session keeps from one such insert to the next.
#[derive(Default)]
pub struct Singles {
    /// By whether the insert is durable, and whether the connection is direct.
    sql: BTreeMap<(bool, bool), String>,
    /// Whether another push stood behind the latest one in the relay.
    was_followed: bool,
    notified_at: Option<Instant>,
}

impl Session {
    /// The statement has only its parameters yet. `write_sql` supplies the rest, which is kept.
    pub fn commit_insert(
        &mut self,
        durable: bool,
        mut insert: Statement,
        write_sql: fn(AroundInsert) -> String,
    ) -> Stored<Vec<Row>> {
        let is_direct = self.connect_to_write()?.server.is_direct;
        insert.sql = match self.singles.sql.get(&(durable, is_direct)) {
            Some(sql) => sql.clone(),
            None => {
                let sql = write_sql(self.around_insert(durable, is_direct));
                self.singles.sql.insert((durable, is_direct), sql.clone());
                sql
            }
        };
        if is_direct && durable {
            return self.commit_in_relay(insert);
        }
        if is_direct {
            return Ok(self.send_commit(&[insert], 1, false, None)?.remove(0));
        }
        let mut statements = self.begin(Intent { write: true, durable, create: false })?;
        statements.push(insert);
        let before_commit = statements.len();
        statements.push(Statement::new("COMMIT"));
        statements.extend(durable.then(|| self.notify()));
        Ok(self.send_commit(&statements, before_commit, durable, None)?.remove(before_commit - 1))
    }

    /// The notification is a second transaction, which mostly goes along with the insert. A push that
    /// expects another behind it holds that back, and sends it only if it fails or is the last after all.
    fn commit_in_relay(&mut self, insert: Statement) -> Stored<Vec<Row>> {
        let Singles { was_followed, notified_at, .. } = self.singles;
        let holds_back = was_followed && notified_at.is_some_and(|at| at.elapsed() < QUIET_FOR);
        let then = (!holds_back).then(|| self.leave_relay());
        let result = self.send_commit(&[insert], 1, true, then.as_ref());
        let result = result.map(|mut replies| replies.remove(0));
        let is_followed = matches!(result.as_deref(), Ok([row]) if matches!(row.get(1), Ok(true)));
        self.singles.was_followed = is_followed;
        if holds_back && is_followed {
            return result;
        }
        if holds_back {
            let leave = [self.leave_relay()];
            // If that fails too, the lock must end with the connection.
            self.connection.take_if(|it| it.fly(&leave).1.is_some() && result.is_err());
        }
        self.singles.notified_at = Some(Instant::now());
        result
    }

    fn leave_relay(&self) -> Statement {
        Statement::new(format!("SELECT {}, {}", locks::LEAVE_RELAY, self.notify_call()))
    }

    /// Expressions for the insert to evaluate, which costs the server less than statements of their own.
    fn around_insert(&self, durable: bool, is_direct: bool) -> AroundInsert {
        let mut steps = match durable {
            true => vec![SYNCED.into()],
            false => vec![UNSYNCED.into(), self.notify_call()],
        };
        if is_direct && durable {
            return locks::in_relay(self.schema(), steps);
        }
        steps.extend((!is_direct).then(locks::end_if_idle));
        locks::alone(self.schema(), steps)
    }

    fn notify_call(&self) -> String {
        format!("pg_notify('{}', '')", self.channel())
    }
}
