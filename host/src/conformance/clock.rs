//! Gives a real store a fake wall clock.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::page::Row;
use crate::store::{Store, Stored};
use crate::wake::Bell;
use crate::wit::{
    Begun, Change, Cursor, Entry, Intent, Lease, Mark, Page, Pushed, Query, Read, Rows, Scan,
};

pub struct Clock {
    pub wall_ms: u64,
    /// When each event was appended.
    pub stamps: HashMap<u64, u64>,
    /// Whether writers are to lock the whole store, even one that has a lock for each group.
    pub one_lock: bool,
}

pub struct Clocked {
    pub store: Box<dyn Store>,
    pub clock: Arc<Mutex<Clock>>,
}

macro_rules! unchanged {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        fn $name(&mut self $(, $argument: $type)*) -> $result {
            self.store.$name($($argument),*)
        }
    )*};
}

impl Clocked {
    /// Gives events the times at which the fake clock saw them appended.
    fn stamp(&self, events: &mut Page) {
        let stamped = events.rows().map(|row| {
            let ms = self.clock.lock().unwrap().stamps[&row.id];
            Row { seconds: (ms / 1000) as i64, nanos: (ms % 1000) as u32 * 1_000_000, ..row }
        });
        *events = stamped.collect();
    }

    fn stamp_all(&self, results: &mut [Rows]) {
        for rows in results {
            if let Rows::Scan(Scan { events, .. }) | Rows::Events(events) = rows {
                self.stamp(events);
            }
        }
    }
}

impl Store for Clocked {
    fn begin(&mut self, intent: Intent) -> Stored<u64> {
        self.store.begin(intent).map(|_| self.clock.lock().unwrap().wall_ms)
    }

    fn append(&mut self, events: &Page, durable: bool) -> Stored<Vec<Pushed>> {
        let results = self.store.append(events, durable)?;
        let Clock { wall_ms, stamps, .. } = &mut *self.clock.lock().unwrap();
        stamps.extend(results.iter().filter(|new| !new.duplicate).map(|new| (new.id, *wall_ms)));
        Ok(results)
    }

    fn read(&mut self, query: &Query) -> Stored<Scan> {
        let mut scan = self.store.read(query)?;
        self.stamp(&mut scan.events);
        Ok(scan)
    }

    fn begin_with(&mut self, intent: Intent, group: Option<&str>, reads: &[Read]) -> Stored<Begun> {
        let group = group.filter(|_| !(intent.write && self.clock.lock().unwrap().one_lock));
        let mut begun = self.store.begin_with(intent, group, reads)?;
        self.stamp_all(&mut begun.rows);
        Ok(Begun { now_ms: self.clock.lock().unwrap().wall_ms, ..begun })
    }

    fn read_all(&mut self, reads: &[Read]) -> Stored<Vec<Rows>> {
        let mut results = self.store.read_all(reads)?;
        self.stamp_all(&mut results);
        Ok(results)
    }

    unchanged! {
        commit(changes: &[Change], wake: bool) -> Stored<()>;
        rollback() -> ();
        confirm() -> Stored<()>;
        setbacks() -> u32;
        cursors(worker: Option<&str>) -> Stored<Vec<Cursor>>;
        marks(after: u64, through: u64, limit: u32) -> Stored<Vec<Mark>>;
        leases(group: &str, after: u64, through: u64, limit: u32) -> Stored<Vec<Lease>>;
        unfinished(group: &str, after: (u64, u64), limit: u32) -> Stored<Vec<Lease>>;
        get_record(key: &str) -> Stored<Option<String>>;
        records(prefix: &str) -> Stored<Vec<Entry>>;
        size() -> Stored<u64>;
        vacuum() -> Stored<()>;
        raise_format(format: u32) -> Stored<()>;
        bell() -> &mut dyn Bell;
        take_note() -> Option<String>;
        apply(changes: &[Change]) -> Stored<()>;
        format() -> Stored<u32>;
        groups() -> Stored<Vec<String>>;
        export(query: &Query) -> Stored<Page>;
        import(events: &Page) -> Stored<()>;
        set_end(end: u64) -> Stored<()>;
        init() -> Stored<bool>;
    }
}
