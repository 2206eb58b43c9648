//! The statements that store rows in the small tables.
//!
//! Many rows go as lists, in one statement. A few go one by one, which is quicker wherever the
//! transaction knows whether the row is there, since a plain insert or update then does.

use std::sync::LazyLock;

use super::statement::Statement;
use crate::store::state_name;
use crate::wit::{Cursor, Entry, Lease, Mark};

/// A worker that finishes one event and claims the next writes this many rows of a table.
const FEW: usize = 2;

/// What a transaction knows of a row's key.
#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    There,
    Missing,
    Unknown,
}

enum Field<R> {
    Text(fn(&R) -> Option<&str>),
    Number(fn(&R) -> u64),
}

use Field::{Number, Text};

pub static CURSORS: LazyLock<Writer<Cursor>> = LazyLock::new(|| {
    let key = vec![("worker_id", Text(|it: &Cursor| Some(&it.worker)))];
    Writer::new("cursors", key, vec![("since", Number(|it| it.position))])
});

pub static MARKS: LazyLock<Writer<Mark>> = LazyLock::new(|| {
    let rest = vec![
        ("worker_id", Text(|it: &Mark| Some(&it.worker))),
        ("claimed_at", Number(|it| it.claimed_at)),
    ];
    Writer::new("marks", vec![("event_id", Number(|it| it.event))], rest)
});

pub static RECORDS: LazyLock<Writer<Entry>> = LazyLock::new(|| {
    let key = vec![("key", Text(|it: &Entry| Some(&it.key)))];
    Writer::new("records", key, vec![("value", Text(|it| Some(&it.value)))])
});

pub static LEASES: LazyLock<Writer<Lease>> = LazyLock::new(|| {
    let key = vec![
        ("group_name", Text(|it: &Lease| Some(&it.group))),
        ("event_id", Number(|it| it.event)),
    ];
    let rest = vec![
        ("state", Text(|it: &Lease| Some(state_name(it.state)))),
        ("worker_id", Text(|it| Some(&it.worker))),
        ("token", Number(|it| it.token)),
        ("attempt", Number(|it| it.attempt.into())),
        ("max_attempts", Number(|it| it.max_attempts.into())),
        ("backoff_ms", Number(|it| it.backoff_ms)),
        ("lease_ms", Number(|it| it.lease_ms)),
        ("claimed_at_ms", Number(|it| it.claimed_at_ms)),
        ("changed_at_ms", Number(|it| it.changed_at_ms)),
        ("due_at_ms", Number(|it| it.due_at_ms)),
        ("error", Text(|it| it.error.as_deref())),
    ];
    Writer::new("leases", key, rest)
});

/// The SQL for one table. Each statement takes all of the table's columns, in their order.
pub struct Writer<R> {
    fields: Vec<Field<R>>,
    insert_one: String,
    update_one: String,
    insert_lists: String,
    /// Follows an insert, so that it replaces a row that is there.
    or_replace: String,
}

impl<R> Writer<R> {
    fn new(table: &str, key: Vec<(&str, Field<R>)>, rest: Vec<(&str, Field<R>)>) -> Self {
        let key_length = key.len();
        let (names, fields): (Vec<_>, Vec<_>) = key.into_iter().chain(rest).unzip();
        let columns = Vec::from_iter(names.into_iter().zip(1..));
        let (key, rest) = columns.split_at(key_length);
        let list = |columns: &[(&str, u32)], between: &str, each: fn(&str, u32) -> String| {
            Vec::from_iter(columns.iter().map(|&(name, place)| each(name, place))).join(between)
        };
        let given = |name: &str, place| format!("{name} = ${place}");
        Writer {
            fields,
            insert_one: format!(
                "INSERT INTO @{table} VALUES ({})",
                list(&columns, ", ", |_, place| format!("${place}"))
            ),
            update_one: format!(
                "UPDATE @{table} SET {} WHERE {}",
                list(rest, ", ", given),
                list(key, " AND ", given)
            ),
            insert_lists: format!(
                "INSERT INTO @{table} SELECT {}",
                list(&columns, ", ", |_, place| format!("unnest(${place})"))
            ),
            or_replace: format!(
                " ON CONFLICT ({}) DO UPDATE SET {}",
                list(key, ", ", |name, _| name.into()),
                list(rest, ", ", |name, _| format!("{name} = excluded.{name}"))
            ),
        }
    }

    /// No two of the rows may have one key.
    pub fn statements(&self, rows: &[&R], presence: impl Fn(&R) -> Presence) -> Vec<Statement> {
        if rows.len() <= FEW {
            return rows.iter().map(|row| self.one(row, presence(row))).collect();
        }
        let mut sql = self.insert_lists.clone();
        if rows.iter().any(|row| presence(row) != Presence::Missing) {
            sql += &self.or_replace;
        }
        vec![self.fields.iter().fold(Statement::new(sql), |statement, field| match field {
            Text(text) => statement.text_list(rows.iter().map(|row| text(row))),
            Number(number) => statement.number_list(rows.iter().map(|row| number(row))),
        })]
    }

    fn one(&self, row: &R, presence: Presence) -> Statement {
        let sql = match presence {
            Presence::There => self.update_one.clone(),
            Presence::Missing => self.insert_one.clone(),
            Presence::Unknown => self.insert_one.clone() + &self.or_replace,
        };
        self.fields.iter().fold(Statement::new(sql), |statement, field| match field {
            Text(text) => statement.text(text(row)),
            Number(number) => statement.numbers([number(row)]),
        })
    }
}
