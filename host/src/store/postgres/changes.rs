//! Turns changes into statements, with each table's new rows together, and its deleted ones.

use std::collections::BTreeMap;

use super::ahead::GroupReads;
use super::put::{self, Presence::Unknown};
use super::schema::allow_log_update;
use super::state::GROUPS;
use super::statement::Statement;
use crate::wit::{Change, Cursor, Entry, Lease, Mark};

/// What a transaction on a group has read tells which rows are there, until it deletes many at once.
pub fn statements(changes: &[Change], mut reads: Option<&GroupReads>) -> Vec<Statement> {
    let mut statements = Vec::new();
    let mut rows = Rows::default();
    for change in changes {
        match change {
            Change::PutCursor(cursor) => rows.cursors.put(&cursor.worker, cursor),
            Change::DeleteCursor(worker) => rows.cursors.delete(worker),
            Change::PutMark(mark) => rows.marks.put(mark.event, mark),
            Change::DeleteMark(event) => rows.marks.delete(*event),
            Change::PutLease(lease) => rows.leases.put((&lease.group, lease.event), lease),
            Change::DeleteLease((group, event)) => rows.leases.delete((group, *event)),
            Change::PutRecord(entry) => rows.records.put(&entry.key, entry),
            Change::DeleteRecord(key) => rows.records.delete(key),
            Change::DeleteLeases(group) => {
                statements.extend(std::mem::take(&mut rows).statements(reads.take()));
                statements.push(
                    Statement::new("DELETE FROM @leases WHERE group_name = $1").text(&**group),
                );
            }
            Change::Prune(through) => {
                statements.extend(std::mem::take(&mut rows).statements(reads.take()));
                statements.extend([allow_log_update(), prune(*through)]);
            }
        }
    }
    statements.extend(rows.statements(reads));
    statements
}

/// The last change to each row of a table.
struct Table<'a, K, R>(BTreeMap<K, Option<&'a R>>);

impl<K, R> Default for Table<'_, K, R> {
    fn default() -> Self {
        Table(BTreeMap::new())
    }
}

impl<'a, K: Ord + Copy, R> Table<'a, K, R> {
    fn put(&mut self, key: K, row: &'a R) {
        self.0.insert(key, Some(row));
    }

    fn delete(&mut self, key: K) {
        self.0.insert(key, None);
    }

    fn statements(
        self,
        put: impl FnOnce(&[&'a R]) -> Vec<Statement>,
        delete: fn(Vec<K>) -> Statement,
    ) -> impl Iterator<Item = Statement> {
        let rows = Vec::from_iter(self.0.values().flatten().copied());
        let gone = self.0.iter().filter(|(_, row)| row.is_none());
        let keys = Vec::from_iter(gone.map(|(key, _)| *key));
        put(&rows).into_iter().chain((!keys.is_empty()).then(|| delete(keys)))
    }
}

#[derive(Default)]
struct Rows<'a> {
    cursors: Table<'a, &'a str, Cursor>,
    marks: Table<'a, u64, Mark>,
    leases: Table<'a, (&'a str, u64), Lease>,
    records: Table<'a, &'a str, Entry>,
}

impl Rows<'_> {
    fn statements(self, reads: Option<&GroupReads>) -> Vec<Statement> {
        let cursors = self.cursors.statements(
            |cursors| put::CURSORS.statements(cursors, |_| Unknown),
            |workers| {
                Statement::new("DELETE FROM @cursors WHERE worker_id = ANY ($1)").text_list(workers)
            },
        );
        let marks = self.marks.statements(
            |marks| put::MARKS.statements(marks, |mark| reads.map_or(Unknown, |it| it.mark(mark))),
            |events| {
                Statement::new("DELETE FROM @marks WHERE event_id = ANY ($1)").number_list(events)
            },
        );
        let leases = self.leases.statements(
            |rows| put::LEASES.statements(rows, |row| reads.map_or(Unknown, |it| it.lease(row))),
            delete_leases,
        );
        let records = self.records.statements(
            |rows| put::RECORDS.statements(rows, |row| reads.map_or(Unknown, |it| it.record(row))),
            |keys| Statement::new("DELETE FROM @records WHERE key = ANY ($1)").text_list(keys),
        );
        cursors.chain(marks).chain(leases).chain(records).collect()
    }
}

/// Each row is found by a subquery of its own. A join could read a whole group.
fn delete_leases(keys: Vec<(&str, u64)>) -> Statement {
    Statement::new(
        "DELETE FROM @leases WHERE ctid = ANY (ARRAY(\
           SELECT (SELECT ctid FROM @leases WHERE group_name = name AND event_id = id) \
           FROM unnest($1, $2) AS gone (name, id)))",
    )
    .text_list(keys.iter().map(|(group, _)| *group))
    .number_list(keys.iter().map(|(_, event)| *event))
}

fn prune(through: u64) -> Statement {
    Statement::new(format!(
        "{GROUPS}, events AS (DELETE FROM @events WHERE id <= $1), \
           marks AS (DELETE FROM @marks WHERE event_id <= $1), \
           leases AS (DELETE FROM @leases WHERE group_name = ANY (ARRAY(TABLE names)) AND event_id <= $1) \
         UPDATE @evq_log SET pruned = greatest(pruned, $1), given = greatest(given, $1)"
    ))
    .numbers([through])
}
