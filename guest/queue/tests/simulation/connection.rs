//! One process's way into the store: transactions, the write lock, and storage faults.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use evq_guest::page::Row;
use evq_guest::store::{Conventions, Store, Stored};
use evq_guest::wit::{
    Change, Cursor, Entry, Failure, Intent, Lease, Mark, Page, Pushed, Query, Scan, StoreError,
};
use fastrand::Rng;

use crate::journal::{self, Commit};
use crate::report::{Case, met};
use crate::tables::{Tables, only_row};

/// What all connections share.
pub struct Database {
    pub tables: Tables,
    pub wall_ms: u64,
    /// Counts the commits that wake sleepers.
    pub rings: u64,
    commits: u64,
    /// The commits that the model has yet to judge.
    pub journal: Vec<Commit>,
    /// The chance in 1,000 that a call fails.
    pub fault_rate: u32,
    /// The chance in 1,000 of `busy`, which lets others in between two transactions of a step.
    pub busy_rate: u32,
    /// Whether it has a lock for each group, as PostgreSQL does.
    locks_groups: bool,
    uses_hints: bool,
    short_scans: bool,
    gaps: bool,
    locked: bool,
    rng: Rng,
}

impl Database {
    pub fn new(mut rng: Rng) -> Self {
        Database {
            tables: Tables::default(),
            wall_ms: 1_800_000_000_000,
            rings: 0,
            commits: 0,
            journal: Vec::new(),
            fault_rate: [0, 5, 20, 50][rng.usize(..4)],
            busy_rate: [0, 100, 300][rng.usize(..3)],
            locks_groups: rng.bool(),
            uses_hints: rng.bool(),
            short_scans: rng.bool(),
            gaps: rng.bool(),
            locked: false,
            rng,
        }
    }

    /// A copy in which nothing fails.
    pub fn calm_copy(&self) -> Self {
        let tables = self.tables.clone();
        let (journal, rng) = (Vec::new(), self.rng.clone());
        Database { tables, journal, rng, fault_rate: 0, busy_rate: 0, locked: false, ..*self }
    }

    fn chance(&mut self, in_1000: u32) -> bool {
        self.rng.u32(..1000) < in_1000
    }
}

pub struct Connection {
    database: Rc<RefCell<Database>>,
    open: Cell<Option<Intent>>,
    began_ms: Cell<u64>,
    /// The database's count of commits at the last `is_undisturbed`, plus its own since.
    commits_known: Cell<Option<u64>>,
    appended: RefCell<Vec<(Page, Pushed)>>,
    /// Whether the open transaction is to raise the store's format.
    pub raises_format: Cell<bool>,
    /// The process died within a step: nothing that it does from then on counts.
    pub crashed: Cell<bool>,
    /// How often it was lost. No commit goes with it, but the rules must allow for that.
    pub setbacks: Cell<u32>,
    /// Some call has failed.
    pub troubled: Cell<bool>,
}

fn failure() -> Failure {
    Failure { message: "injected".into(), remedy: String::new() }
}

impl Connection {
    pub fn new(database: Rc<RefCell<Database>>) -> Self {
        Connection {
            database,
            open: Cell::new(None),
            began_ms: Cell::new(0),
            commits_known: Cell::new(None),
            appended: RefCell::default(),
            raises_format: Cell::new(false),
            crashed: Cell::new(false),
            setbacks: Cell::new(0),
            troubled: Cell::new(false),
        }
    }

    pub fn in_transaction(&self) -> bool {
        self.open.get().is_some()
    }

    pub fn locks_groups(&self) -> bool {
        self.database.borrow().locks_groups
    }

    /// Whether nobody else has committed since this was last asked.
    pub fn is_undisturbed(&self) -> bool {
        let commits = Some(self.database.borrow().commits);
        self.commits_known.replace(commits) == commits && !self.locks_groups()
    }

    fn fail<T>(&self, error: StoreError) -> Stored<T> {
        trace!("      store: {error:?}");
        self.troubled.set(true);
        Err(error)
    }

    /// Fails now and then, having changed nothing.
    fn hazard(&self) -> Stored<()> {
        let database = &mut *self.database.borrow_mut();
        if self.crashed.get() {
            return Err(StoreError::Failed(failure()));
        }
        if !self.in_transaction() && database.chance(database.busy_rate) {
            return self.fail(StoreError::Busy);
        }
        if !database.chance(database.fault_rate) {
            return Ok(());
        }
        met(Case::StoreError);
        let kind = database.rng.u8(..8);
        self.crashed.set(kind == 0);
        self.setbacks.update(|count| count + u32::from(kind > 3));
        self.fail(match kind {
            0 | 1 => StoreError::Failed(failure()),
            2 => StoreError::Sqlite(failure()),
            3 => StoreError::Busy,
            _ => StoreError::Disconnected(failure()),
        })
    }

    pub fn look<T>(&self, read: impl FnOnce(&Tables) -> T) -> Stored<T> {
        check!("store contract", self.in_transaction(), "a table was read outside a transaction");
        self.hazard()?;
        Ok(read(&self.database.borrow().tables))
    }

    /// The event with a key, which may be one that the open transaction has appended.
    pub fn event_with_key(&self, project: &[u8], key: &[u8]) -> Option<u64> {
        let appended = self.appended.borrow();
        let mut staged = appended.iter().map(|(page, _)| only_row(page));
        let own = staged.find(|row| (row.project_name(), row.key) == (project, key));
        own.map(|row| row.id).or(self.database.borrow().tables.event_with_key(project, key))
    }

    fn stage(&self, events: &Page) -> Vec<Pushed> {
        let already = self.appended.borrow().len();
        for row in events.rows() {
            let keyed = !row.key.is_empty();
            let first = keyed.then(|| self.event_with_key(row.project_name(), row.key)).flatten();
            let database = &mut *self.database.borrow_mut();
            let appended = &mut *self.appended.borrow_mut();
            let last =
                appended.iter().map(|(_, pushed)| pushed.id).fold(database.tables.end, u64::max);
            let gap = u64::from(database.gaps && database.chance(200));
            let id = first.unwrap_or(last + 1 + gap);
            let (seconds, ms) = (database.wall_ms / 1000, database.wall_ms % 1000);
            let row = Row { id, seconds: seconds as i64, nanos: ms as u32 * 1_000_000, ..row };
            appended.push((Page::from_iter([row]), Pushed { id, duplicate: first.is_some() }));
        }
        self.appended.borrow()[already..].iter().map(|(_, pushed)| *pushed).collect()
    }
}

impl Conventions for Connection {}

/// It has only the functions of the first release, so the rules make the later reads out of those.
impl Store for Connection {
    fn begin(&self, intent: Intent) -> Stored<u64> {
        check!("store contract", !self.in_transaction(), "a transaction began within another");
        self.hazard()?;
        let mut database = self.database.borrow_mut();
        if intent.write && std::mem::replace(&mut database.locked, true) {
            return self.fail(StoreError::Busy);
        }
        self.open.set(Some(intent));
        self.began_ms.set(database.wall_ms);
        self.raises_format.set(false);
        Ok(database.wall_ms)
    }

    fn commit(&self, changes: &[Change], wake: bool) -> Stored<()> {
        let intent = self.open.get().filter(|intent| intent.write);
        check!("store contract", intent.is_some(), "a commit without the write lock");
        self.hazard()?;
        let mut database = self.database.borrow_mut();
        let rate = database.fault_rate * 2;
        let unknown = database.chance(rate);
        if !unknown || database.rng.u8(..3) > 0 {
            let effects = journal::apply(&mut database.tables, self.appended.take(), changes);
            database.journal.push(Commit {
                effects,
                durable: intent.is_some_and(|intent| intent.durable),
                now_ms: self.began_ms.get(),
                raises_format: self.raises_format.get(),
            });
            database.rings += u64::from(wake);
            database.commits += 1;
            self.commits_known.update(|known| known.map(|count| count + 1));
        }
        database.locked = false;
        self.open.set(None);
        if unknown {
            met(Case::UnknownOutcome);
            self.crashed.set(database.rng.u8(..4) == 0);
            return self.fail(StoreError::UnknownOutcome(failure()));
        }
        Ok(())
    }

    fn rollback(&self) {
        self.appended.take();
        if self.open.take().is_some_and(|intent| intent.write) {
            self.database.borrow_mut().locked = false;
        }
    }

    fn read(&self, query: &Query) -> Stored<Scan> {
        self.hazard()?;
        let mut database = self.database.borrow_mut();
        let short = database.short_scans && database.rng.bool();
        let span = if short { database.rng.u64(1..5) } else { u64::MAX };
        Ok(database.tables.scan(query, span, database.uses_hints))
    }

    fn append(&self, events: &Page, durable: bool) -> Stored<Vec<Pushed>> {
        if self.in_transaction() {
            self.hazard()?;
            return Ok(self.stage(events));
        }
        self.begin(Intent { write: true, durable, create: true })?;
        let results = self.stage(events);
        self.commit(&[], true).inspect_err(|_| self.rollback())?;
        Ok(results)
    }

    fn cursors(&self, worker: Option<&str>) -> Stored<Vec<Cursor>> {
        self.look(|tables| tables.cursors(worker))
    }

    fn marks(&self, after: u64, through: u64, limit: u32) -> Stored<Vec<Mark>> {
        self.look(|tables| tables.marks(after, through, limit))
    }

    fn leases(&self, group: &str, after: u64, through: u64, limit: u32) -> Stored<Vec<Lease>> {
        self.look(|tables| tables.leases(group, after, through, limit))
    }

    fn unfinished(&self, group: &str, after: (u64, u64), limit: u32) -> Stored<Vec<Lease>> {
        self.look(|tables| tables.unfinished(group, after, limit))
    }

    fn get_record(&self, key: &str) -> Stored<Option<String>> {
        self.look(|tables| tables.records.get(key).cloned())
    }

    fn records(&self, prefix: &str) -> Stored<Vec<Entry>> {
        // Any order is allowed, so this is not the one that a caller would hope for.
        self.look(|tables| tables.records(prefix, None, u32::MAX).into_iter().rev().collect())
    }

    fn size(&self) -> Stored<u64> {
        Ok(0)
    }

    fn vacuum(&self) -> Stored<()> {
        Ok(())
    }
}
