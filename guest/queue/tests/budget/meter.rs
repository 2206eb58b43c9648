//! A store that counts what it is asked to do.

use std::cell::{Cell, RefCell};
use std::ops::AddAssign;

use evq_guest::page::Row;
use evq_guest::store::{Conventions, Store, Stored};
use evq_guest::wit::{
    Begun, Change, Cursor, Entry, Intent, Lease, Mark, Page, Pushed, Query, Read, Rows, Scan,
};

use crate::tables::Tables;

#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub calls: usize,
    /// Rows read. This store ignores hints, so it returns every event that it looks at.
    pub rows: usize,
    /// Rows written. A prune counts each event that it deletes.
    pub changes: usize,
    /// The size of the records read and written.
    pub record_bytes: usize,
}

impl Cost {
    pub fn is_within(self, budget: Cost) -> bool {
        self.calls <= budget.calls
            && self.rows <= budget.rows
            && self.changes <= budget.changes
            && self.record_bytes <= budget.record_bytes
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Cost) {
        self.calls += other.calls;
        self.rows += other.rows;
        self.changes += other.changes;
        self.record_bytes += other.record_bytes;
    }
}

/// One hold of the write lock.
#[derive(Clone, Debug, Default)]
pub struct Hold {
    pub cost: Cost,
    pub group: Option<String>,
    pub woke: bool,
}

pub struct Meter {
    pub tables: RefCell<Tables>,
    pub wall_ms: Cell<u64>,
    /// The cost since it was last taken.
    pub cost: RefCell<Cost>,
    /// The holds that have ended since they were last taken.
    pub holds: RefCell<Vec<Hold>>,
    /// What the next writing transaction reports. Each sets it, and a test clears it.
    pub undisturbed: Cell<bool>,
    /// What is left after a crash that comes just before the next write.
    pub survivor: RefCell<Option<Tables>>,
    setbacks: Cell<u32>,
    open_hold: RefCell<Option<Hold>>,
}

impl Meter {
    pub fn new(tables: Tables, wall_ms: u64) -> Self {
        Meter {
            tables: RefCell::new(tables),
            wall_ms: Cell::new(wall_ms),
            cost: RefCell::default(),
            holds: RefCell::default(),
            undisturbed: Cell::new(false),
            survivor: RefCell::default(),
            setbacks: Cell::new(0),
            open_hold: RefCell::default(),
        }
    }

    pub fn crash_to(&self, survivor: Tables) {
        self.tables.replace(survivor);
        self.setbacks.update(|count| count + 1);
    }

    fn charge(&self, cost: Cost) {
        *self.cost.borrow_mut() += cost;
        if let Some(hold) = &mut *self.open_hold.borrow_mut() {
            hold.cost += cost;
        }
    }

    fn charge_call(&self, rows: usize) {
        self.charge(Cost { calls: 1, rows, ..Cost::default() });
    }

    fn charge_record(&self, value: &str) {
        self.charge(Cost { record_bytes: value.len(), ..Cost::default() });
    }

    fn list<T>(&self, read: impl FnOnce(&Tables) -> Vec<T>) -> Stored<Vec<T>> {
        let rows = read(&self.tables.borrow());
        self.charge_call(rows.len());
        Ok(rows)
    }

    fn count_rows(&self, rows: &Rows) -> usize {
        match rows {
            Rows::Scan(scan) => scan.events.len(),
            Rows::Events(events) => events.len(),
            Rows::Cursors(cursors) => cursors.len(),
            Rows::Ids(ids) => ids.len(),
            Rows::Marks(marks) => marks.len(),
            Rows::Leases(leases) => leases.len(),
            Rows::Value(value) => value.iter().inspect(|value| self.charge_record(value)).count(),
            Rows::Records(entries) => {
                entries.iter().for_each(|entry| self.charge_record(&entry.value));
                entries.len()
            }
        }
    }
}

impl Conventions for Meter {}

impl Store for Meter {
    fn begin_with(&self, intent: Intent, group: Option<&str>, reads: &[Read]) -> Stored<Begun> {
        self.open_hold.replace(
            intent.write.then(|| Hold { group: group.map(String::from), ..Hold::default() }),
        );
        if let Some(survivor) = self.survivor.borrow_mut().take_if(|_| intent.write) {
            self.crash_to(survivor);
        }
        let undisturbed = intent.write && self.undisturbed.replace(true);
        let rows = self.read_all(reads)?;
        Ok(Begun { now_ms: self.wall_ms.get(), rows, alone: true, undisturbed })
    }

    fn setbacks(&self) -> u32 {
        self.setbacks.get()
    }

    fn read_all(&self, reads: &[Read]) -> Stored<Vec<Rows>> {
        let results: Vec<_> = reads.iter().map(|read| self.tables.borrow().read(read)).collect();
        self.charge_call(results.iter().map(|rows| self.count_rows(rows)).sum());
        Ok(results)
    }

    fn begin(&self, intent: Intent) -> Stored<u64> {
        Ok(self.begin_with(intent, None, &[])?.now_ms)
    }

    fn commit(&self, changes: &[Change], wake: bool) -> Stored<()> {
        let tables = &mut *self.tables.borrow_mut();
        let events_before = tables.log.len();
        for change in changes {
            if let Change::PutRecord(entry) = change {
                self.charge_record(&entry.value);
            }
            tables.apply(change);
        }
        let changes = changes.len() + events_before - tables.log.len();
        self.charge(Cost { calls: 1, changes, ..Cost::default() });
        let hold = self.open_hold.take().expect("a commit holds the write lock");
        self.holds.borrow_mut().push(Hold { woke: wake, ..hold });
        Ok(())
    }

    fn rollback(&self) {
        self.holds.borrow_mut().extend(self.open_hold.take());
    }

    fn read(&self, query: &Query) -> Stored<Scan> {
        let scan = self.tables.borrow().scan(query, u64::MAX, false);
        self.charge_call(scan.events.len());
        Ok(scan)
    }

    /// Appends at once, as no transaction here is rolled back and no key is repeated.
    fn append(&self, events: &Page, _: bool) -> Stored<Vec<Pushed>> {
        self.charge(Cost { calls: 1, changes: events.len(), ..Cost::default() });
        let tables = &mut *self.tables.borrow_mut();
        let seconds = (self.wall_ms.get() / 1000) as i64;
        let results = events.rows().map(|row| {
            let id = tables.end + 1;
            tables.append(id, Page::from_iter([Row { id, seconds, ..row }]));
            Pushed { id, duplicate: false }
        });
        Ok(results.collect())
    }

    fn cursors(&self, worker: Option<&str>) -> Stored<Vec<Cursor>> {
        self.list(|tables| tables.cursors(worker))
    }

    fn marks(&self, after: u64, through: u64, limit: u32) -> Stored<Vec<Mark>> {
        self.list(|tables| tables.marks(after, through, limit))
    }

    fn leases(&self, group: &str, after: u64, through: u64, limit: u32) -> Stored<Vec<Lease>> {
        self.list(|tables| tables.leases(group, after, through, limit))
    }

    fn unfinished(&self, group: &str, after: (u64, u64), limit: u32) -> Stored<Vec<Lease>> {
        self.list(|tables| tables.unfinished(group, after, limit))
    }

    fn get_record(&self, key: &str) -> Stored<Option<String>> {
        let value = self.tables.borrow().records.get(key).cloned();
        self.charge_call(self.count_rows(&Rows::Value(value.clone())));
        Ok(value)
    }

    fn records(&self, prefix: &str) -> Stored<Vec<Entry>> {
        panic!("reading all records under {prefix} is not bounded")
    }

    fn size(&self) -> Stored<u64> {
        Ok(0)
    }

    fn vacuum(&self) -> Stored<()> {
        Ok(())
    }
}
