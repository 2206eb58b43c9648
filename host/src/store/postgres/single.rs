//! Inserts one event with no key, which is most of them, as a transaction of its own.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::locks::{self, AroundInsert};
use super::row::Row;
use super::session::Session;
use super::settings::{SYNCED, UNSYNCED, UNSYNCED_FROM_NOW_ON};
use super::statement::{CLOCK, Statement, is_known};
use crate::store::Stored;
use crate::wit::Intent;

/// How long after a whole push a connection may make lean ones. So while the relay's line never
/// ends, an event waits about this long for a notification at most.
const LEAN_FOR: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Way {
    /// Synced, on a direct connection. A lean push expects another behind it, and leaves the
    /// notification to that one. It also relies on the last whole push's check of the format.
    Relay {
        is_lean: bool,
    },
    /// Not synced, on a direct connection. The first turns the session's syncs off for the rest.
    Unsynced {
        is_first: bool,
    },
    Pooled {
        durable: bool,
    },
}

/// What a session keeps from one such insert to the next.
#[derive(Default)]
pub struct Singles {
    sql: BTreeMap<Way, String>,
    /// Whether another push stood behind the latest one in the relay.
    was_followed: bool,
    last_whole_at: Option<Instant>,
}

impl Singles {
    fn may_be_lean(&self) -> bool {
        self.was_followed && self.last_whole_at.is_some_and(|at| at.elapsed() < LEAN_FOR)
    }
}

impl Session {
    /// Commits the event and wakes the sleepers. The statement has no SQL yet, and its parameters are
    /// the job, type, worker, project and payload. The row has the id, unless the format is unknown.
    pub fn insert_single(&mut self, mut insert: Statement, durable: bool) -> Stored<Option<Row>> {
        let is_lean = self.singles.may_be_lean();
        let connection = self.connect_to_write()?;
        let way = match (connection.server.is_direct, durable) {
            (true, true) => Way::Relay { is_lean },
            (true, false) => Way::Unsynced { is_first: !connection.is_unsynced },
            (false, _) => Way::Pooled { durable },
        };
        if !self.singles.sql.contains_key(&way) {
            self.singles.sql.insert(way, self.insert_sql(way));
        }
        insert.sql = self.singles.sql[&way].clone();
        match way {
            Way::Relay { is_lean } => self.commit_in_relay(insert, is_lean),
            Way::Unsynced { .. } => self.commit_unsynced(insert),
            Way::Pooled { durable } => self.commit_pooled(insert, durable),
        }
    }

    /// The notification is a second transaction, which goes along with a whole push. A lean one
    /// sends it afterwards, and only if it has failed or is the last in line after all.
    fn commit_in_relay(&mut self, insert: Statement, is_lean: bool) -> Stored<Option<Row>> {
        let then = (!is_lean).then(|| self.leave_relay());
        let result = self.send_commit(&[insert], 1, true, then.as_ref());
        let result = result.map(|mut replies| replies[0].pop());
        let is_followed = matches!(&result, Ok(Some(row)) if matches!(row.get(1), Ok(true)));
        self.singles.was_followed = is_followed;
        if !is_lean {
            self.singles.last_whole_at = Some(Instant::now());
        } else if !is_followed {
            let leave = [self.leave_relay()];
            // If that fails too, the lock must end with the connection.
            self.connection.take_if(|it| it.fly(&leave).1.is_some() && result.is_err());
        }
        result
    }

    fn leave_relay(&self) -> Statement {
        Statement::new(format!("SELECT {}, {}", locks::LEAVE_RELAY, self.notify_call()))
    }

    fn commit_unsynced(&mut self, insert: Statement) -> Stored<Option<Row>> {
        let row = self.send_commit(&[insert], 1, false, None)?[0].pop();
        if let Some(connection) = &mut self.connection {
            connection.is_unsynced |= row.is_some();
        }
        Ok(row)
    }

    fn commit_pooled(&mut self, insert: Statement, durable: bool) -> Stored<Option<Row>> {
        let mut statements = self.begin(Intent { write: true, durable, create: false })?;
        statements.push(insert);
        let before_commit = statements.len();
        statements.push(Statement::new("COMMIT"));
        statements.extend(durable.then(|| self.notify()));
        Ok(self.send_commit(&statements, before_commit, durable, None)?[before_commit - 1].pop())
    }

    /// The insert is set up before it takes its locks.
    fn insert_sql(&self, way: Way) -> String {
        let AroundInsert { before, after } = self.around_insert(way);
        let rest = match way {
            Way::Relay { is_lean: true } => format!("WHERE {before}"),
            _ => format!(
                "FROM @evq_log WHERE CASE WHEN {} THEN {before} END LIMIT 1",
                is_known("format")
            ),
        };
        format!(
            "INSERT INTO @events SELECT nextval('@event_ids'), now / 1000, $1, now % 1000, $2, $3, $4, NULL, $5 \
             FROM (SELECT {CLOCK} AS now {rest}) AS locked RETURNING id, {after}"
        )
    }

    /// Expressions for the insert to evaluate, which costs the server less than statements of their own.
    fn around_insert(&self, way: Way) -> AroundInsert {
        let notify = self.notify_call();
        let steps = match way {
            Way::Relay { .. } => return locks::in_relay(self.schema(), vec![SYNCED.into()]),
            Way::Unsynced { is_first: true } => vec![UNSYNCED_FROM_NOW_ON.into(), notify],
            Way::Unsynced { is_first: false } => vec![notify],
            Way::Pooled { durable: true } => vec![SYNCED.into(), locks::end_if_idle()],
            Way::Pooled { durable: false } => vec![UNSYNCED.into(), notify, locks::end_if_idle()],
        };
        locks::alone(self.schema(), &steps)
    }

    fn notify_call(&self) -> String {
        format!("pg_notify('{}', '')", self.channel())
    }
}
