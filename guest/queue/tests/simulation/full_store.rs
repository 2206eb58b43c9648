//! A connection that also has the functions of `evq:store/transactions`, as evq's own hosts do.
//! It checks that a transaction which names a group touches nothing else.

use std::cell::RefCell;
use std::rc::Rc;

use evq_guest::store::{Conventions, Store, Stored};
use evq_guest::wit::{
    Begun, Change, Cursor, Entry, EventKey, Intent, Lease, Mark, Page, Pushed, Query, Read, Rows,
    Scan,
};

use crate::connection::Connection;
use crate::report::{Case, met};

pub struct FullStore {
    connection: Rc<Connection>,
    /// The group that the open transaction has locked, if not all.
    group: RefCell<Option<String>>,
}

/// Some rows of the store, by what tells whose they are.
#[derive(Debug)]
enum Part<'a> {
    Leases(&'a str),
    Marks,
    Record(&'a str),
    /// Cursors, whole lists of records, and changes to the log, none of which belong to one group.
    Shared,
}

/// Any group may read the token counter, the features, the timers, and what is stored with events.
/// Whoever writes those names no group, and so excludes them all.
fn is_open_to_all(key: &str) -> bool {
    let prefixes = ["event/", "cancel/", "cause/", "lane/", "priority/", "timer/"];
    key == "token" || key == "features" || prefixes.iter().any(|prefix| key.starts_with(prefix))
}

impl FullStore {
    pub fn new(connection: Rc<Connection>) -> Self {
        FullStore { connection, group: RefCell::default() }
    }

    fn touch(&self, part: Part) -> &Connection {
        if let Some(group) = self.group.borrow().as_deref() {
            let own = match part {
                Part::Leases(name) => name == group,
                Part::Marks => group == "default",
                Part::Record(key) => {
                    key.strip_prefix("group/") == Some(group)
                        || key.starts_with(&format!("in/{}:{group}/", group.len()))
                        || key.starts_with("about/")
                            && key.contains(&format!("/{}:{group}/", group.len()))
                }
                Part::Shared => false,
            };
            check!("group lock", own, "a transaction of the group {group} touched {part:?}");
        }
        &self.connection
    }
}

impl Conventions for FullStore {}

impl Store for FullStore {
    fn begin_with(&self, intent: Intent, group: Option<&str>, reads: &[Read]) -> Stored<Begun> {
        let now_ms = self.connection.begin(intent)?;
        let group = group.filter(|_| intent.write && self.connection.locks_groups());
        if group.is_some() {
            met(Case::GroupLock);
        }
        self.group.replace(group.map(String::from));
        let undisturbed = intent.write && self.connection.is_undisturbed();
        if undisturbed {
            met(Case::Undisturbed);
        }
        Ok(Begun { now_ms, rows: self.read_all(reads)?, alone: group.is_none(), undisturbed })
    }

    fn confirm(&self) -> Stored<()> {
        self.connection.look(|_| met(Case::Confirmed))?;
        self.rollback();
        Ok(())
    }

    fn read_all(&self, reads: &[Read]) -> Stored<Vec<Rows>> {
        if !self.connection.in_transaction() {
            let scans = reads.iter().map(|read| match read {
                Read::Log(query) => self.connection.read(query).map(Rows::Scan),
                _ => panic!("a table was read outside a transaction"),
            });
            return scans.collect();
        }
        for read in reads {
            self.touch(match read {
                Read::Log(_) | Read::Events(_) | Read::Keys(_) | Read::Cursors(_) => continue,
                Read::Value(key) if is_open_to_all(key) => continue,
                Read::Records(query) if is_open_to_all(&query.prefix) => continue,
                Read::Records(query) => Part::Record(&query.prefix),
                Read::Marks(_) => Part::Marks,
                Read::Leases(query) => Part::Leases(&query.group),
                Read::Unfinished(query) => Part::Leases(&query.group),
                Read::Value(key) => Part::Record(key),
            });
        }
        let id_of = |it: &EventKey| {
            self.connection.event_with_key(it.project.as_bytes(), it.key.as_bytes())
        };
        self.connection.look(|tables| {
            let rows = reads.iter().map(|read| match read {
                Read::Keys(keys) => Rows::Ids(keys.iter().map(id_of).collect()),
                read => tables.read(read),
            });
            rows.collect()
        })
    }

    fn setbacks(&self) -> u32 {
        self.connection.setbacks.get()
    }

    fn raise_format(&self, format: u32) -> Stored<()> {
        check!("format", format == 2, "the format was raised to {format}");
        self.touch(Part::Shared).look(|_| self.connection.raises_format.set(true))
    }

    fn begin(&self, intent: Intent) -> Stored<u64> {
        self.connection.begin(intent)
    }

    fn commit(&self, changes: &[Change], wake: bool) -> Stored<()> {
        for change in changes {
            self.touch(match change {
                Change::PutCursor(_) | Change::DeleteCursor(_) | Change::Prune(_) => Part::Shared,
                Change::PutMark(_) | Change::DeleteMark(_) => Part::Marks,
                Change::PutLease(Lease { group, .. })
                | Change::DeleteLease((group, _))
                | Change::DeleteLeases(group) => Part::Leases(group),
                Change::PutRecord(Entry { key, .. }) | Change::DeleteRecord(key) => {
                    Part::Record(key)
                }
            });
        }
        self.group.take();
        self.connection.commit(changes, wake)
    }

    fn rollback(&self) {
        self.group.take();
        self.connection.rollback();
    }

    fn read(&self, query: &Query) -> Stored<Scan> {
        if let Some(key) = &query.record_key {
            self.touch(Part::Record(key));
        }
        self.connection.read(query)
    }

    fn append(&self, events: &Page, durable: bool) -> Stored<Vec<Pushed>> {
        self.touch(Part::Shared).append(events, durable)
    }

    fn cursors(&self, worker: Option<&str>) -> Stored<Vec<Cursor>> {
        self.connection.cursors(worker)
    }

    fn marks(&self, after: u64, through: u64, limit: u32) -> Stored<Vec<Mark>> {
        self.touch(Part::Marks).marks(after, through, limit)
    }

    fn leases(&self, group: &str, after: u64, through: u64, limit: u32) -> Stored<Vec<Lease>> {
        self.touch(Part::Leases(group)).leases(group, after, through, limit)
    }

    fn unfinished(&self, group: &str, after: (u64, u64), limit: u32) -> Stored<Vec<Lease>> {
        self.touch(Part::Leases(group)).unfinished(group, after, limit)
    }

    fn get_record(&self, key: &str) -> Stored<Option<String>> {
        if !is_open_to_all(key) {
            self.touch(Part::Record(key));
        }
        self.connection.get_record(key)
    }

    fn records(&self, prefix: &str) -> Stored<Vec<Entry>> {
        self.touch(Part::Shared).records(prefix)
    }

    fn size(&self) -> Stored<u64> {
        self.connection.size()
    }

    fn vacuum(&self) -> Stored<()> {
        self.connection.vacuum()
    }
}
