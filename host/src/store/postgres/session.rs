//! The connection's life, and its transactions.

use std::time::{Duration, Instant};

use super::connection::Connection;
use super::row::{Replies, Row};
use super::settings::{self, SYNCED, UNSYNCED};
use super::single::Singles;
use super::statement::Statement;
use super::trouble::{READ_ONLY, Trouble, unreachable};
use super::{Address, connect, flush, locks};
use crate::store::{Stored, failure};
use crate::wit::{Intent, StoreError};

/// How often a writer that is held up looks for a frozen client.
const LOOK_FOR_FROZEN_EVERY: Duration = Duration::from_secs(1);

pub struct Session {
    pub address: Address,
    pub connection: Option<Connection>,
    pub transaction: Option<Transaction>,
    /// Whether it has been on a writable server. A standby may then lack what it has seen.
    has_been_writable: bool,
    /// Whether the latest transaction waited in line for its group.
    pub was_in_line: bool,
    /// How often the server may have restarted or changed.
    pub setbacks: u32,
    /// When the server behind a pooler was started, as last seen.
    server_start: Option<i64>,
    has_connected: bool,
    is_held_up: bool,
    looked_for_frozen: Option<Instant>,
    pub singles: Singles,
}

#[derive(Clone, Copy)]
pub struct Transaction {
    pub durable: bool,
    /// Whether it may make a missing store, as that of any push may.
    pub creates: bool,
    /// Whether nobody may see its commit before the sync. That goes for events, since a reader
    /// could move its cursor past one that a crash takes back.
    pub hides_until_synced: bool,
    /// Whether the server has been told that the commit need not wait for the sync.
    is_unsynced: bool,
}

impl Session {
    pub fn new(address: Address) -> Self {
        Session {
            address,
            connection: None,
            transaction: None,
            has_been_writable: false,
            was_in_line: false,
            setbacks: 0,
            server_start: None,
            has_connected: false,
            is_held_up: false,
            looked_for_frozen: None,
            singles: Singles::default(),
        }
    }

    pub fn schema(&self) -> &str {
        self.address.schema()
    }

    /// The connection; outside a transaction, a new one if the last has ended.
    pub fn connect(&mut self) -> Stored<&mut Connection> {
        if self.transaction.is_none() {
            self.connection.take_if(|connection| !connection.is_alive());
        }
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None if self.transaction.is_some() => return Err(self.explain(Trouble::ended())),
            None => {
                let connection = connect::open(&self.address, self.has_been_writable)?;
                self.setbacks += u32::from(std::mem::replace(&mut self.has_connected, true));
                connection
            }
        };
        self.has_been_writable |= connection.server.is_writable;
        Ok(self.connection.insert(connection))
    }

    /// Like `connect`, but leaves a read-only server in case another has become writable.
    pub fn connect_to_write(&mut self) -> Stored<&mut Connection> {
        let has_others = self.address.hosts.len() > 1;
        let read_only = self.connection.take_if(|it| has_others && !it.server.is_writable);
        read_only.into_iter().for_each(Connection::close);
        self.connect()
    }

    /// The error for a statement that was not a commit.
    fn explain(&mut self, trouble: Trouble) -> StoreError {
        self.is_held_up |= trouble.is_passing();
        let may_find_writable = self.has_been_writable || self.address.hosts.len() > 1;
        if may_find_writable && trouble.code() == READ_ONLY {
            self.connection = None;
            return unreachable(&self.address, "it has only a read-only server now");
        }
        trouble.explain(&self.address)
    }

    pub fn run_script(&mut self, sql: &str) -> Stored<()> {
        self.connect()?.run_script(sql).map_err(|trouble| self.explain(trouble))
    }

    /// Runs statements in one round trip. Outside a transaction they may only read.
    pub fn ask(&mut self, mut statements: Vec<Statement>) -> Stored<Replies> {
        let asked = statements.len();
        let is_outside = self.transaction.is_none();
        let connection = self.connect()?;
        // A flight outside a transaction is one of its own, so the settings last just as long.
        let sends_settings = is_outside && !connection.server.is_direct;
        if sends_settings {
            statements.insert(0, Statement::new(settings::for_transaction()));
        }
        let (mut replies, trouble) = connection.fly(&statements);
        if let Some(trouble) = trouble {
            return Err(self.explain(trouble));
        }
        if sends_settings {
            self.note_server(&replies[0])?;
        }
        Ok(replies.split_off(statements.len() - asked))
    }

    /// Like `ask`, for a read outside a transaction that may have been sent ahead.
    pub fn ask_expected(&mut self, read: Statement) -> Stored<Replies> {
        match self.connection.as_mut().and_then(|it| it.answer_ahead(&read)) {
            Some(answer) => answer.map_err(|trouble| self.explain(trouble)),
            None => self.ask(vec![read]),
        }
    }

    /// Like `ask`, for statements that start with those of `begin`.
    pub fn ask_first(&mut self, statements: Vec<Statement>) -> Stored<Replies> {
        let replies = self.ask(statements)?;
        if self.connection.as_ref().is_some_and(|it| !it.server.is_direct) {
            self.note_server(&replies[1])?;
        }
        Ok(replies)
    }

    /// Takes the reply to `settings::for_transaction`. A pooler keeps an idle client connected while
    /// its server restarts, so only this shows that.
    fn note_server(&mut self, rows: &[Row]) -> Stored<()> {
        let start = rows[0].get(1)?;
        let earlier = self.server_start.replace(start);
        self.setbacks += u32::from(earlier.is_some_and(|earlier| earlier != start));
        Ok(())
    }

    /// Counts a transaction as open, and returns the statements that must be sent first.
    pub fn begin(&mut self, intent: Intent) -> Stored<Vec<Statement>> {
        let was_in_line = std::mem::take(&mut self.was_in_line);
        let (connection, begin) = match intent.write {
            true => (self.connect_to_write()?, "BEGIN ISOLATION LEVEL READ COMMITTED"),
            false => (self.connect()?, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"),
        };
        // The trial costs a round trip, which a process that makes only one claim is spared.
        if was_in_line && connection.can_pause.is_none() {
            let (_, trouble) = connection.fly(&[flush::trial_of_pause()]);
            connection.can_pause = Some(trouble.is_none());
        }
        let server = connection.server;
        self.transaction = Some(Transaction {
            durable: intent.durable,
            creates: intent.create,
            hides_until_synced: false,
            is_unsynced: false,
        });
        let settings = (!server.is_direct).then(settings::for_transaction);
        Ok([begin.into()].into_iter().chain(settings).map(Statement::new).collect())
    }

    /// For a transaction that will most likely append nothing: an expression that it must evaluate
    /// first, and which spares it a statement while it holds its lock.
    pub fn unsync_early(&mut self) -> Option<String> {
        let can_flush = self.can_flush();
        let transaction = self.transaction.as_mut().filter(|it| can_flush || !it.durable)?;
        transaction.is_unsynced = true;
        Some(UNSYNCED.into())
    }

    pub fn hide_until_synced(&mut self) {
        if let Some(transaction) = &mut self.transaction {
            transaction.hides_until_synced = true;
        }
    }

    fn can_flush(&self) -> bool {
        self.connection.as_ref().is_some_and(|it| it.server.can_flush && it.server.is_writable)
    }

    fn flush(&self) -> Statement {
        let can_pause = self.connection.as_ref().is_some_and(|it| it.can_pause == Some(true));
        if self.was_in_line && can_pause { flush::after_pause() } else { flush::at_once() }
    }

    /// Runs the last statements of the open transaction and commits it, in one round trip.
    pub fn commit(&mut self, mut statements: Vec<Statement>, wake: bool) -> Stored<Replies> {
        let asked = statements.len();
        let Transaction { durable, hides_until_synced, is_unsynced, .. } =
            self.transaction.expect("only an open transaction is committed");
        // The locks are free before the sync, so that the next writers can share it.
        let flushes_later = durable && !hides_until_synced && self.can_flush();
        let is_synced = durable && !flushes_later;
        // `NOTIFY` locks the whole cluster until its commit ends, so that is never a synced one.
        let mut notify = wake.then(|| self.notify());
        if is_synced {
            statements.push(Statement::new(format!("SELECT {SYNCED}")));
        } else if !is_unsynced {
            statements.push(Statement::new(format!("SELECT {UNSYNCED}")));
        }
        statements.extend(notify.take_if(|_| !is_synced));
        let before_commit = statements.len();
        statements.push(Statement::new("COMMIT"));
        statements.extend(notify.into_iter().chain(flushes_later.then(|| self.flush())));
        let mut replies = self.send_commit(&statements, before_commit, is_synced, None)?;
        replies.truncate(asked);
        Ok(replies)
    }

    pub fn channel(&self) -> String {
        format!("evq_{}", self.schema())
    }

    pub fn notify(&self) -> Statement {
        Statement::new(format!("NOTIFY \"{}\"", self.channel()))
    }

    /// Sends a flight that commits after `before_commit` statements, and tells a commit that failed
    /// from one that may have happened. `then` is as in `Connection::fly_then`.
    pub fn send_commit(
        &mut self,
        statements: &[Statement],
        before_commit: usize,
        is_synced: bool,
        then: Option<&Statement>,
    ) -> Stored<Replies> {
        // An insert with no transaction before it has only just checked the connection.
        if self.transaction.is_some() {
            self.connection.take_if(|connection| !connection.is_alive());
        }
        let Some(connection) = &mut self.connection else {
            return Err(self.explain(Trouble::ended()));
        };
        let (replies, trouble) = connection.fly_then(statements, then);
        match trouble {
            None => {}
            // Only the notification has failed, and sleepers have their poll.
            Some(_) if is_synced && replies.len() > before_commit => {}
            Some(trouble @ Trouble::Refused(_)) if replies.len() <= before_commit => {
                return Err(self.explain(trouble));
            }
            Some(trouble) => return Err(self.unknown_outcome(&trouble)),
        }
        self.transaction = None;
        Ok(replies)
    }

    fn unknown_outcome(&self, trouble: &Trouble) -> StoreError {
        StoreError::UnknownOutcome(match trouble.explain(&self.address) {
            StoreError::Disconnected(failure) | StoreError::Failed(failure) => failure,
            _ => failure(format!("{} answered: {}", self.address, trouble.cause()), "try again"),
        })
    }

    /// Ends the open transaction once all that it has read is synced.
    pub fn confirm(&mut self) -> Stored<()> {
        if self.transaction.is_some() && self.can_flush() {
            self.ask(vec![Statement::new("ROLLBACK"), flush::at_once()])?;
            self.transaction = None;
        }
        self.rollback();
        Ok(())
    }

    pub fn rollback(&mut self) {
        if let (Some(_), Some(connection)) = (self.transaction.take(), &mut self.connection) {
            connection.post("ROLLBACK");
        }
        let is_due = self.looked_for_frozen.is_none_or(|at| at.elapsed() >= LOOK_FOR_FROZEN_EVERY);
        if std::mem::take(&mut self.is_held_up) && is_due {
            self.looked_for_frozen = Some(Instant::now());
            // A role that may not end the holder can only go on waiting.
            let _ = self.ask(vec![locks::end_frozen_holders(self.schema())]);
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.rollback();
        self.connection.take().into_iter().for_each(Connection::close);
    }
}
