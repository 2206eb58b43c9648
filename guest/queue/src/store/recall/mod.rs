//! Spares a store the reads whose results are known, while it reports that nobody else has written.
//!
//! A lone worker's next claim mostly reads what its last commit wrote, and the event after the last.

mod claims;
mod events;
mod values;

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;

use super::{Conventions, Store, Stored};
use crate::wit::{
    Begun, Change, Cursor, Entry, Intent, Lease, Mark, Page, Pushed, Query, Read, Rows, Scan,
};
use claims::Claims;
use events::Events;
use values::Values;

/// A store with the usual conventions, and what one instance knows of it.
pub struct Recalling {
    store: Rc<dyn Store>,
    known: RefCell<Known>,
    /// Whether the latest writing transaction was undisturbed. The next one then probably is too.
    was_undisturbed: Cell<bool>,
    /// Whether that transaction is still open. Only then is anything recalled or learnt.
    trusts: Cell<bool>,
}

#[derive(Default)]
struct Known {
    values: Values,
    claims: Claims,
    events: Events,
}

impl Known {
    fn note(&mut self, change: &Change) {
        match change {
            Change::PutCursor(_) | Change::DeleteCursor(_) | Change::DeleteMark(_) => {}
            Change::PutRecord(entry) => self.values.change(&entry.key, Some(&entry.value)),
            Change::DeleteRecord(key) => self.values.change(key, None),
            Change::PutMark(mark) => self.claims.note_mark(mark.event),
            Change::PutLease(lease) => self.claims.note_lease(lease),
            Change::DeleteLease(_) | Change::DeleteLeases(_) | Change::Prune(_) => {
                *self = Known::default();
            }
        }
    }
}

impl Recalling {
    pub fn new(store: Rc<dyn Store>) -> Self {
        Recalling {
            store,
            known: RefCell::default(),
            was_undisturbed: Cell::new(false),
            trusts: Cell::new(false),
        }
    }

    fn forget(&self) {
        self.trusts.set(false);
        self.known.take();
    }

    /// Ends a transaction that has no commit, and may have appended events that it has read since.
    fn end_without_commit(&self) {
        if self.trusts.get() {
            self.forget();
        }
    }

    /// The result of a read of a kind that is worth remembering.
    fn recall(&self, read: &Read) -> Option<Stored<Rows>> {
        let claims = || RefMut::map(self.known.borrow_mut(), |known| &mut known.claims);
        Some(match read {
            Read::Value(key) => self.get_record(key).map(Rows::Value),
            Read::Log(query) => self.read(query).map(Rows::Scan),
            Read::Unfinished(query) => {
                let after = (query.after_due_at_ms, query.after_event);
                self.unfinished(&query.group, after, query.limit).map(Rows::Leases)
            }
            Read::Leases(query) => {
                let &[event] = &query.events[..] else { return None };
                claims().lease(&*self.store, &query.group, event).map(Rows::Leases)
            }
            Read::Marks(events) => {
                let &[event] = &events[..] else { return None };
                claims().mark(&*self.store, event).map(Rows::Marks)
            }
            _ => return None,
        })
    }
}

impl Conventions for Recalling {}

impl Store for Recalling {
    fn begin_with(&self, intent: Intent, group: Option<&str>, reads: &[Read]) -> Stored<Begun> {
        self.trusts.set(false);
        if !intent.write {
            return self.store.begin_with(intent, group, reads);
        }
        let withholds = self.was_undisturbed.get() && !reads.is_empty();
        let begun = self.store.begin_with(intent, group, if withholds { &[] } else { reads });
        let is_undisturbed = begun.as_ref().is_ok_and(|begun| begun.undisturbed);
        self.was_undisturbed.set(is_undisturbed);
        self.trusts.set(is_undisturbed);
        if !is_undisturbed {
            self.forget();
        }
        let mut begun = begun?;
        if withholds {
            begun.rows = self.read_all(reads)?;
        }
        Ok(begun)
    }

    fn begin(&self, intent: Intent) -> Stored<u64> {
        self.forget();
        self.store.begin(intent)
    }

    fn commit(&self, changes: &[Change], wake: bool) -> Stored<()> {
        let result = self.store.commit(changes, wake);
        if self.trusts.take() && result.is_ok() {
            changes.iter().for_each(|change| self.known.borrow_mut().note(change));
        } else {
            self.forget();
        }
        result
    }

    fn rollback(&self) {
        self.end_without_commit();
        self.store.rollback();
    }

    fn confirm(&self) -> Stored<()> {
        self.end_without_commit();
        self.store.confirm()
    }

    fn append(&self, events: &Page, durable: bool) -> Stored<Vec<Pushed>> {
        self.known.borrow_mut().events = Events::default();
        self.store.append(events, durable)
    }

    fn raise_format(&self, format: u32) -> Stored<()> {
        self.forget();
        self.store.raise_format(format)
    }

    fn read_all(&self, reads: &[Read]) -> Stored<Vec<Rows>> {
        // Many reads belong to a batch, which gains more from a single call.
        if !self.trusts.get() || reads.len() > values::AT_MOST {
            return self.store.read_all(reads);
        }
        let ask = |read| Ok(self.store.read_all(std::slice::from_ref(read))?.remove(0));
        reads.iter().map(|read| self.recall(read).unwrap_or_else(|| ask(read))).collect()
    }

    fn read(&self, query: &Query) -> Stored<Scan> {
        match self.trusts.get() {
            true => self.known.borrow_mut().events.read(&*self.store, query),
            false => self.store.read(query),
        }
    }

    fn get_record(&self, key: &str) -> Stored<Option<String>> {
        match self.trusts.get() {
            true => self.known.borrow_mut().values.get(&*self.store, key),
            false => self.store.get_record(key),
        }
    }

    fn unfinished(&self, group: &str, after: (u64, u64), limit: u32) -> Stored<Vec<Lease>> {
        match self.trusts.get() {
            true => self.known.borrow_mut().claims.unfinished(&*self.store, group, after, limit),
            false => self.store.unfinished(group, after, limit),
        }
    }

    fn cursors(&self, worker: Option<&str>) -> Stored<Vec<Cursor>> {
        self.store.cursors(worker)
    }

    fn marks(&self, after: u64, through: u64, limit: u32) -> Stored<Vec<Mark>> {
        self.store.marks(after, through, limit)
    }

    fn leases(&self, group: &str, after: u64, through: u64, limit: u32) -> Stored<Vec<Lease>> {
        self.store.leases(group, after, through, limit)
    }

    fn records(&self, prefix: &str) -> Stored<Vec<Entry>> {
        self.store.records(prefix)
    }

    fn setbacks(&self) -> u32 {
        self.store.setbacks()
    }

    fn size(&self) -> Stored<u64> {
        self.store.size()
    }

    fn vacuum(&self) -> Stored<()> {
        self.store.vacuum()
    }
}
