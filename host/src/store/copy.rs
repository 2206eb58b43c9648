//! Copies one store into another, from one snapshot and in one transaction.

use std::path::Path;
use std::time::Duration;

use super::sqlite::stale_side_files;
use super::{Location, Store, Stored, patiently, query_after};
use crate::error::{Error, Result};
use crate::wit::{Change, Cursor, CursorsQuery, Entry, Intent, Query, Read, RecordsQuery, Rows};

const ALL: u64 = i64::MAX as u64;
const ROWS_AT_ONCE: u32 = 8192;
const BYTES_AT_ONCE: u32 = 2 << 20;

/// Told the position reached and the end of the log. An error from it stops the copy.
pub type Progress<'a> = &'a mut dyn FnMut(u64, u64) -> Result<()>;

pub struct Copied {
    pub events: u64,
    pub end: u64,
    /// What a person should know about this copy.
    pub notes: Vec<String>,
}

pub fn copy(
    from: &Location,
    to: &Location,
    patience: Duration,
    progress: Progress,
) -> Result<Copied> {
    refuse_stale_side_files(to)?;
    let mut copied = match to.file() {
        Some(path) if !path.exists() => copy_to_new_file(from, to, path, patience, progress)?,
        _ => copy_in_place(from, to, patience, progress)?,
    };
    let warnings = [from, to].into_iter().filter_map(Location::warning);
    copied.notes.extend(warnings.map(|warning| format!("warning: {warning}")));
    Ok(copied)
}

/// SQLite would replay an earlier file's WAL into the copy. That WAL may hold the only record of
/// some commits, so it is for a person to remove.
fn refuse_stale_side_files(to: &Location) -> Result<()> {
    let Some(stale) = to.file().and_then(stale_side_files) else { return Ok(()) };
    Err(Error::refused(
        format!("an earlier file at {to} left {stale} behind, which would damage the copy"),
        "stop all processes that use that file, move away what it left, and copy again",
    ))
}

/// A new file gets its name only once it is whole.
fn copy_to_new_file(
    from: &Location,
    to: &Location,
    path: &Path,
    patience: Duration,
    progress: Progress,
) -> Result<Copied> {
    let unwritable =
        |error| Error::storage(format!("cannot create {to}: {error}"), "check its folder");
    let folder = path.parent().unwrap_or(Path::new("/"));
    let scratch =
        tempfile::Builder::new().prefix(".evq-partial-").tempdir_in(folder).map_err(unwritable)?;
    let partial = scratch.path().join("partial.db");
    let copied = copy_in_place(from, &Location::File(partial.clone()), patience, progress)?;
    if scratch.path().join("partial.db-wal").exists() {
        return Err(Error::storage(
            format!("cannot finish {to}"),
            "make room for twice the queue's size",
        ));
    }
    // A long copy leaves time for side files to appear.
    refuse_stale_side_files(to)?;
    let named = tempfile::TempPath::try_from_path(partial)
        .and_then(|file| Ok(file.persist_noclobber(path)?));
    named.and_then(|()| std::fs::File::open(folder)?.sync_all()).map_err(unwritable)?;
    Ok(copied)
}

fn copy_in_place(
    from: &Location,
    to: &Location,
    patience: Duration,
    progress: Progress,
) -> Result<Copied> {
    let (Some(mut source), Some(mut target)) = (from.store(), to.store()) else {
        return Err(Error::refused(
            "this is shelbi's folder, which evq does not copy",
            "copy its files",
        ));
    };
    begin(&mut *source, false, patience)?;
    if let Some(note) = source.take_note() {
        return Err(Error::storage(format!("there is nothing to copy: {note}"), "check --db"));
    }
    let bounds = source.read(&query(0, 0)).map_err(Error::from_store)?;
    // Fails for a store that cannot be copied, before the target is touched.
    source.export(&query(0, 1)).map_err(Error::from_store)?;
    begin(&mut *target, true, patience)?;
    if !is_empty(&mut *target).map_err(Error::from_store)? {
        return Err(Error::refused(format!("{to} is not empty"), "copy to a new file or schema"));
    }

    let format = source.format().map_err(Error::from_store)?;
    if format > 1 {
        target.raise_format(format).map_err(Error::from_store)?;
    }

    let mut events = 0;
    let mut after = 0;
    loop {
        let page = source.export(&query(after, ROWS_AT_ONCE)).map_err(Error::from_store)?;
        let Some(last) = page.last_id() else { break };
        target.import(&page).map_err(Error::from_store)?;
        events += page.len() as u64;
        after = last;
        progress(after, bounds.end)?;
    }
    // The mark goes in before the claims: another program may have claimed below it.
    let counters =
        target.apply(&[Change::Prune(bounds.pruned)]).and_then(|()| target.set_end(bounds.end));
    counters.and_then(|()| copy_state(&mut *source, &mut *target)).map_err(Error::from_store)?;
    let notes = source.left_out_of_export().map_err(Error::from_store)?;
    progress(bounds.end, bounds.end)?;
    target.commit(&[], true).map_err(Error::from_store)?;
    Ok(Copied { events, end: bounds.end, notes })
}

fn begin(store: &mut (dyn Store + 'static), write: bool, patience: Duration) -> Result<u64> {
    patiently(store, patience, |store| store.begin(Intent { write, durable: true, create: write }))
}

fn query(after: u64, max_events: u32) -> Query {
    query_after(after, max_events, BYTES_AT_ONCE)
}

fn is_empty(store: &mut dyn Store) -> Stored<bool> {
    Ok(store.read(&query(0, 0))?.end == 0
        && cursors(store, None)?.is_empty()
        && store.marks(0, ALL, 1)?.is_empty()
        && records(store, None)?.is_empty())
}

/// One page of cursors.
fn cursors(store: &mut dyn Store, after: Option<String>) -> Stored<Vec<Cursor>> {
    let read = Read::Cursors(CursorsQuery { after, limit: ROWS_AT_ONCE });
    match store.read_all(&[read])?.pop() {
        Some(Rows::Cursors(cursors)) => Ok(cursors),
        _ => unreachable!("a read of cursors returns cursors"),
    }
}

/// One page of records.
fn records(store: &mut dyn Store, after: Option<String>) -> Stored<Vec<Entry>> {
    let read = Read::Records(RecordsQuery { prefix: String::new(), after, limit: ROWS_AT_ONCE });
    match store.read_all(&[read])?.pop() {
        Some(Rows::Records(entries)) => Ok(entries),
        _ => unreachable!("a read of records returns records"),
    }
}

fn copy_state(source: &mut dyn Store, target: &mut dyn Store) -> Stored<()> {
    let mut put = |changes: Vec<Change>| target.apply(&changes);
    let mut page = cursors(source, None)?;
    while let Some(last) = page.last().map(|cursor| cursor.worker.clone()) {
        put(page.into_iter().map(Change::PutCursor).collect())?;
        page = cursors(source, Some(last))?;
    }
    let mut page = records(source, None)?;
    while let Some(last) = page.last().map(|entry| entry.key.clone()) {
        put(page.into_iter().map(Change::PutRecord).collect())?;
        page = records(source, Some(last))?;
    }
    let mut after = Some(0);
    while let Some(position) = after {
        let marks = source.marks(position, ALL, ROWS_AT_ONCE)?;
        after = marks.last().map(|mark| mark.event);
        put(marks.into_iter().map(Change::PutMark).collect())?;
    }
    for group in source.groups()? {
        let mut after = Some(0);
        while let Some(position) = after {
            let leases = source.leases(&group, position, ALL, ROWS_AT_ONCE)?;
            after = leases.last().map(|lease| lease.event);
            put(leases.into_iter().map(Change::PutLease).collect())?;
        }
    }
    Ok(())
}
