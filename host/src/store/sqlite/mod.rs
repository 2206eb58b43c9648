//! The SQLite store: evq's own files, busytown's, and for reading busytown-pi's and spoolctl's.

/// A statement that the JavaScript host uses too. Its parameters are bound in their order.
macro_rules! statement {
    ($name:literal) => {
        include_str!(concat!("../../../schema/sqlite/", $name, ".sql"))
    };
}

mod ahead;
mod append;
mod changes;
mod columns;
mod connect;
mod error;
mod file;
mod frames;
mod layout;
mod new_wal;
mod read;
mod shared;
mod side_files;
mod sql;
mod state;
mod turns;
mod wal_writer;

use std::path::{Path, PathBuf};

use rusqlite::Connection;

use super::{Store, Stored, empty_scan, failed, signed, wall_clock_ms};
use crate::wake::{Bell, Doorbell, Wait};
use crate::wit::{
    Change, Cursor, Entry, EventKey, Intent, Lease, Mark, Page, Pushed, Query, Read, Rows, Scan,
};
use ahead::ReadAhead;
use file::File;
use frames::Frames;
use layout::Layout;
use side_files::SideFiles;
use turns::Turns;

const READ: Intent = Intent { write: false, durable: false, create: false };

/// Names the side files that an earlier database left at a path where there is none now.
pub fn stale_side_files(path: &Path) -> Option<String> {
    let side_files = SideFiles::of(path);
    let stale = side_files.stale();
    (!stale.is_empty()).then(|| side_files::listed(&stale))
}

pub struct Sqlite {
    path: PathBuf,
    /// Before `file`, so that its connection closes first and `file` clears the WAL away.
    ahead: Option<ReadAhead>,
    /// Opened at first use, and only once the file exists or is to be created.
    file: Option<File>,
    /// Remembers between attempts to open the file how long a ready component has kept it.
    turns: Option<Turns>,
    transaction: Option<Transaction>,
    /// Kept between commits for its buffer.
    frames: Frames,
    doorbell: Doorbell,
    /// The file's version when a sleeper was last woken.
    woken_at_version: Option<i64>,
    /// About the file's name. It is taken before any note.
    warning: Option<String>,
    note: Option<String>,
    noted_missing: bool,
}

#[derive(Clone, Copy)]
struct Transaction {
    /// What its statements see: after any upgrade, and `Empty` for a missing file.
    layout: Layout,
    /// What it found.
    found: Layout,
    now_ms: u64,
    /// The end of the log and the prune mark, once read.
    bounds: Option<(u64, u64)>,
}

impl Sqlite {
    pub fn new(path: &Path) -> Self {
        let doorbell = Doorbell::new(&path.canonicalize().unwrap_or_else(|_| path.into()));
        Sqlite {
            path: path.into(),
            ahead: None,
            file: None,
            turns: None,
            transaction: None,
            frames: Frames::default(),
            doorbell,
            woken_at_version: None,
            warning: None,
            note: None,
            noted_missing: false,
        }
    }

    /// Makes a warning the first note.
    pub fn with_warning(mut self, warning: &str) -> Self {
        self.warning = Some(format!("warning: {warning}"));
        self
    }

    /// Runs statements in the open transaction. Where `needs` is not met, they would find nothing.
    fn with<T: Default>(
        &self,
        needs: fn(Layout) -> bool,
        body: impl FnOnce(&Connection, Layout) -> rusqlite::Result<T>,
    ) -> Stored<T> {
        match (&self.file, self.transaction) {
            (Some(file), Some(Transaction { layout, .. })) if needs(layout) => {
                let result = body(&file.connection, layout);
                file.check_undisturbed()?;
                result.map_err(|error| file.explain(error))
            }
            (_, Some(_)) => Ok(T::default()),
            (_, None) => {
                Err(failed("the store was used outside a transaction", "this is a bug in evq"))
            }
        }
    }

    /// Like `with`, for statements that write.
    fn change<T: Default>(
        &mut self,
        body: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Stored<T> {
        match &mut self.transaction {
            Some(transaction) if transaction.layout == Layout::Evq => transaction.bounds = None,
            _ => {
                return Err(failed(
                    format!("{} does not exist", self.path.display()),
                    "check --db",
                ));
            }
        }
        self.with(|_| true, |connection, _| body(connection))
    }

    /// Runs `body` in the open transaction, or else in one of its own.
    fn within<T>(
        &mut self,
        intent: Intent,
        body: impl FnOnce(&mut Self) -> Stored<T>,
    ) -> Stored<T> {
        if self.transaction.is_some() {
            return body(self);
        }
        let result = self.begin(intent).and_then(|_| body(self)).and_then(|result| {
            if intent.write {
                self.commit(&[], true)?;
            }
            Ok(result)
        });
        self.rollback();
        result
    }

    fn scan(&mut self, query: &Query) -> Stored<Scan> {
        self.within(READ, |store| {
            let known = store.transaction.and_then(|transaction| transaction.bounds);
            let (end, pruned) =
                known.map_or_else(|| store.with(Layout::has_events, read::bounds), Ok)?;
            store
                .transaction
                .iter_mut()
                .for_each(|transaction| transaction.bounds = Some((end, pruned)));
            let mut scan = empty_scan(query, end, pruned);
            store.with(Layout::has_events, |connection, layout| {
                read::events(connection, layout, query, &mut scan)
            })?;
            if let Some(key) = &query.record_key {
                scan.record_value = store.get_record(key)?;
            }
            Ok(scan)
        })
    }

    fn read_one(&mut self, read: &Read) -> Stored<Rows> {
        Ok(match read {
            Read::Log(query) => Rows::Scan(self.scan(query)?),
            Read::Events(query) => {
                let page = self.with(Layout::has_events, |connection, layout| {
                    read::by_ids(connection, layout, query).map(Some)
                })?;
                Rows::Events(page.unwrap_or_else(Page::empty))
            }
            Read::Cursors(query) => {
                let least = state::least_after(query.after.as_deref());
                Rows::Cursors(self.with(Layout::has_workers, |connection, layout| {
                    state::cursors(connection, layout, &least, query.limit)
                })?)
            }
            Read::Marks(events) => {
                Rows::Marks(self.with(Layout::has_workers, |connection, layout| {
                    state::on_events(events, |after, through| {
                        state::marks(connection, layout, after, through, u32::MAX)
                    })
                })?)
            }
            Read::Leases(query) => Rows::Leases(self.with(Layout::is_evq, |connection, _| {
                state::on_events(&query.events, |after, through| {
                    state::leases(connection, &query.group, after, through, u32::MAX)
                })
            })?),
            Read::Unfinished(query) => {
                let after = (query.after_due_at_ms, query.after_event);
                Rows::Leases(self.unfinished(&query.group, after, query.limit)?)
            }
            Read::Keys(keys) => {
                let mut ids = self.with(Layout::is_evq, |connection, _| {
                    let find = |it: &EventKey| {
                        append::find_key(connection, it.project.as_bytes(), it.key.as_bytes())
                    };
                    keys.iter().map(find).collect::<rusqlite::Result<Vec<_>>>()
                })?;
                ids.resize(keys.len(), None);
                Rows::Ids(ids)
            }
            Read::Value(key) => Rows::Value(self.get_record(key)?),
            Read::Records(query) => {
                let least = state::least_after(query.after.as_deref());
                Rows::Records(self.with(Layout::is_evq, |connection, _| {
                    state::records(connection, &query.prefix, &least, query.limit)
                })?)
            }
        })
    }

    fn start(&mut self, intent: Intent) -> Stored<(Layout, Layout)> {
        if self.file.is_none() {
            self.file = File::open(&self.path, intent.create, &mut self.turns)?;
        }
        let Some(file) = &mut self.file else { return Ok((Layout::Empty, Layout::Empty)) };
        file.check_identity()?;
        // A write looks before it locks: a foreign file is not to be touched at all.
        if !intent.write || file.layout != Some(Layout::Evq) {
            let found = file.begin_read()?;
            if !intent.write || found == Layout::Empty && !intent.create {
                return Ok((found, found));
            }
            file.end();
            found.check_writable(&self.path)?;
        }
        Ok((Layout::Evq, file.begin_write(intent.durable)?))
    }
}

/// The doorbell suspects many more commits than there are. These checks spare the component most.
impl Bell for Sqlite {
    fn listen(&mut self) -> Wait<'_> {
        self.doorbell.listen()
    }

    fn rang(&mut self, readable: bool) -> bool {
        if !self.doorbell.rang(readable) {
            return false;
        }
        let version = self.file.as_ref().and_then(File::version);
        match (std::mem::replace(&mut self.woken_at_version, version), version) {
            (Some(before), Some(now)) if before == now => return false,
            (Some(_), Some(_)) => self.doorbell.relax(),
            _ => {}
        }
        true
    }
}

impl Store for Sqlite {
    fn begin(&mut self, intent: Intent) -> Stored<u64> {
        let (layout, found) = self.start(intent)?;
        if layout == Layout::Empty && !std::mem::replace(&mut self.noted_missing, true) {
            self.note = Some(format!("there is no queue at {}", self.path.display()));
        }
        let now_ms = wall_clock_ms();
        self.transaction = Some(Transaction { layout, found, now_ms, bounds: None });
        Ok(now_ms)
    }

    fn is_undisturbed(&mut self) -> bool {
        let has_lock = self.transaction.is_some_and(|it| it.layout == Layout::Evq);
        has_lock && self.file.as_mut().is_some_and(File::has_same_version)
    }

    fn commit(&mut self, changes: &[Change], wake: bool) -> Stored<()> {
        let new_wal = self.file.as_mut().is_some_and(|file| file.wal.is_first_commit());
        let writes_wal = self.file.as_ref().is_some_and(|file| file.writes_wal);
        let mut frames = std::mem::take(&mut self.frames);
        self.change(|connection| {
            changes::apply(connection, changes)?;
            match writes_wal {
                true => wal_writer::commit(connection, &mut frames, new_wal),
                false => sql::run(connection, "COMMIT"),
            }
        })?;
        self.frames = frames;
        if self.transaction.take().is_some_and(|transaction| transaction.found == Layout::Empty) {
            self.note = Some(format!("created {}", self.path.display()));
        }
        if let Some(file) = &mut self.file {
            file.note_commit();
        }
        if wake {
            // A connection's own commits do not change the version that it sees.
            self.woken_at_version = None;
            self.doorbell.ring();
        }
        Ok(())
    }

    fn rollback(&mut self) {
        self.transaction = None;
        if let Some(file) = &mut self.file {
            file.end();
        }
    }

    fn read(&mut self, query: &Query) -> Stored<Scan> {
        if self.transaction.is_some() {
            return self.scan(query);
        }
        if let Some(scan) = self.ahead.as_mut().and_then(|ahead| ahead.take(query)) {
            return Ok(scan);
        }
        self.ahead = None;
        self.scan(query).inspect(|scan| self.ahead = ReadAhead::start(&self.path, query, scan))
    }

    fn append(&mut self, events: &Page, durable: bool) -> Stored<Vec<Pushed>> {
        self.within(Intent { write: true, durable, create: true }, |store| {
            let now_ms = store.transaction.map_or(0, |transaction| transaction.now_ms);
            store.change(|connection| append::append(connection, events, now_ms))
        })
    }

    fn cursors(&mut self, worker: Option<&str>) -> Stored<Vec<Cursor>> {
        self.with(Layout::has_workers, |connection, layout| {
            state::cursors_of(connection, layout, worker)
        })
    }

    fn marks(&mut self, after: u64, through: u64, limit: u32) -> Stored<Vec<Mark>> {
        self.with(Layout::has_workers, |connection, layout| {
            state::marks(connection, layout, after, through, limit)
        })
    }

    fn leases(&mut self, group: &str, after: u64, through: u64, limit: u32) -> Stored<Vec<Lease>> {
        self.with(Layout::is_evq, |connection, _| {
            state::leases(connection, group, after, through, limit)
        })
    }

    fn unfinished(&mut self, group: &str, after: (u64, u64), limit: u32) -> Stored<Vec<Lease>> {
        self.with(Layout::is_evq, |connection, _| {
            state::unfinished(connection, group, after, limit)
        })
    }

    fn get_record(&mut self, key: &str) -> Stored<Option<String>> {
        self.with(Layout::is_evq, |connection, _| state::record(connection, key))
    }

    fn records(&mut self, prefix: &str) -> Stored<Vec<Entry>> {
        self.with(Layout::is_evq, |connection, _| state::records(connection, prefix, "", u32::MAX))
    }

    fn size(&mut self) -> Stored<u64> {
        self.with(Layout::has_events, |connection, _| sql::size(connection))
    }

    fn vacuum(&mut self) -> Stored<()> {
        let layout = self
            .begin(Intent { write: true, durable: true, create: false })
            .map(|_| self.transaction);
        self.rollback();
        match (layout?, &self.file) {
            (Some(Transaction { layout: Layout::Evq, .. }), Some(file)) => file.vacuum(),
            _ => Ok(()),
        }
    }

    fn read_all(&mut self, reads: &[Read]) -> Stored<Vec<Rows>> {
        reads.iter().map(|read| self.read_one(read)).collect()
    }

    fn raise_format(&mut self, format: u32) -> Stored<()> {
        self.change(|connection| changes::raise_format(connection, format))
    }

    fn bell(&mut self) -> &mut dyn Bell {
        self
    }

    fn take_note(&mut self) -> Option<String> {
        self.warning.take().or_else(|| self.note.take())
    }

    fn apply(&mut self, changes: &[Change]) -> Stored<()> {
        self.change(|connection| changes::apply(connection, changes))
    }

    fn format(&mut self) -> Stored<u32> {
        Ok(self.with(Layout::is_evq, |connection, _| layout::format(connection))?.max(1))
    }

    fn groups(&mut self) -> Stored<Vec<String>> {
        self.with(Layout::is_evq, |connection, _| state::groups(connection))
    }

    fn export(&mut self, query: &Query) -> Stored<Page> {
        if self.transaction.is_some_and(|transaction| transaction.layout == Layout::Spoolctl) {
            Layout::Spoolctl.check_writable(&self.path)?;
        }
        let page = self.with(Layout::has_events, |connection, layout| {
            read::export(connection, layout, query).map(Some)
        })?;
        Ok(page.unwrap_or_else(Page::empty))
    }

    fn left_out_of_export(&mut self) -> Stored<Vec<String>> {
        let linked = self.with(
            |layout| layout == Layout::BusytownPi,
            |connection, _| read::count_linked_events(connection),
        )?;
        let tables = self.with(Layout::is_evq, |connection, _| shared::other_tables(connection))?;
        let links = (linked > 0).then(|| {
            format!(
                "the correlation_id and causation_id of {linked} of the events were left out, \
                 as evq has no such fields"
            )
        });
        let tables = (!tables.is_empty()).then(|| {
            format!(
                "these tables are no part of the queue, and were left out: {}",
                tables.join(", ")
            )
        });
        Ok(links.into_iter().chain(tables).collect())
    }

    fn init(&mut self) -> Stored<bool> {
        if self.file.is_none() {
            self.file = File::open(&self.path, true, &mut self.turns)?;
        }
        self.file.iter_mut().for_each(|file| file.shares = true);
        self.begin(Intent { write: true, durable: true, create: true })?;
        let was_there = self.transaction.is_some_and(|transaction| transaction.found.is_evq());
        self.commit(&[], true).map(|()| !was_there)
    }

    fn import(&mut self, events: &Page) -> Stored<()> {
        self.change(|connection| append::import(connection, events))
    }

    fn set_end(&mut self, end: u64) -> Stored<()> {
        self.change(|connection| {
            connection.execute("DELETE FROM sqlite_sequence WHERE name = 'events'", [])?;
            connection
                .execute("INSERT INTO sqlite_sequence VALUES ('events', ?)", [signed(end)])
                .map(drop)
        })
    }
}

#[cfg(test)]
mod tests {
    /// Earlier versions can corrupt a file when the WAL is reset beside a second writer.
    #[test]
    fn the_linked_sqlite_is_at_least_3_51_3() {
        assert!(rusqlite::version_number() >= 3_051_003, "{}", rusqlite::version());
    }
}
