//! Inserts events: one by a single statement, some as lists, and many by `COPY`.

use std::borrow::Cow;
use std::collections::HashMap;

use postgres_types::Type;

use super::locks::{self, LONG_WAIT, SHORT_WAIT};
use super::row::Row as Record;
use super::schema;
use super::session::Session;
use super::statement::{CLOCK, FORMAT, Statement, is_known};
use crate::page::{CHECKED, Row};
use crate::store::{Stored, signed};
use crate::wit::{Intent, Page, Pushed, StoreError};

/// From this many events on, `COPY` is worth its extra round trips.
const COPY_FROM: usize = 128;

fn text(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

fn job(row: &Row) -> Option<i64> {
    (row.job != 0).then_some(signed(row.job))
}

fn key<'a>(row: &Row<'a>) -> Option<Cow<'a, str>> {
    (!row.key.is_empty()).then(|| text(row.key))
}

fn suits_copy(events: &Page) -> bool {
    events.len() >= COPY_FROM && events.rows().all(|row| row.key.is_empty())
}

/// The error for a statement that stored nothing because its condition was not met.
fn turned_away(session: &mut Session) -> StoreError {
    let checked = schema::format(session).and_then(|it| schema::check_format(session, it));
    checked.err().unwrap_or(StoreError::Busy)
}

/// Appends and commits, and locks nothing but the log. After an error the caller must roll back.
pub fn alone(session: &mut Session, events: &Page, durable: bool) -> Stored<Vec<Pushed>> {
    if let Some(row) = events.rows().next().filter(|row| events.len() == 1 && row.key.is_empty()) {
        let stored = session.insert_single(values_of(row), durable)?;
        let id = stored.ok_or_else(|| turned_away(session))?.number(0)?;
        return Ok(vec![Pushed { id, duplicate: false }]);
    }
    let mut statements = session.begin(Intent { write: true, durable, create: false })?;
    session.hide_until_synced();
    statements.push(locks::log(session.schema(), SHORT_WAIT));
    if suits_copy(events) {
        let pushed = by_copy(session, statements, events)?;
        return session.commit(Vec::new(), true).map(|_| pushed);
    }
    let distinct = Distinct::among(events);
    statements.push(distinct.insert());
    let replies = session.commit(statements, true)?;
    distinct.results(session, &replies[replies.len() - 1])
}

/// Appends in the open transaction. That of a push may be an atomic load, which the component cannot
/// repeat, so it waits its turn. Any other, as when timers fire, gives up soon and frees the state.
pub fn in_transaction(session: &mut Session, events: &Page) -> Stored<Vec<Pushed>> {
    let may_be_push = session.transaction.is_some_and(|it| it.creates);
    let lock = locks::log(session.schema(), if may_be_push { LONG_WAIT } else { SHORT_WAIT });
    session.hide_until_synced();
    if suits_copy(events) {
        return by_copy(session, vec![lock], events);
    }
    let distinct = Distinct::among(events);
    let replies = session.ask(vec![lock, distinct.insert()])?;
    distinct.results(session, &replies[1])
}

/// A statement with the parameters for `Session::insert_single`.
fn values_of(row: Row) -> Statement {
    let values = Statement::new("").with(job(&row), Type::INT8);
    let fields = [row.event_type, row.worker, row.project_name(), row.payload];
    fields.into_iter().fold(values, |values, field| values.text(&*text(field)))
}

/// A page less the events that repeat a key of an earlier one in it.
struct Distinct<'a> {
    rows: Vec<Row<'a>>,
    /// For each event of the page, its place in `rows` and whether it is such a repeat.
    places: Vec<(usize, bool)>,
}

impl<'a> Distinct<'a> {
    fn among(events: &'a Page) -> Self {
        let mut distinct = Distinct { rows: Vec::new(), places: Vec::new() };
        let mut firsts = HashMap::new();
        for row in events.rows() {
            let next = distinct.rows.len();
            let place = match row.key.is_empty() {
                true => next,
                false => *firsts.entry((row.project_name(), row.key)).or_insert(next),
            };
            distinct.places.push((place, place != next));
            distinct.rows.extend((place == next).then_some(row));
        }
        distinct
    }

    /// Selects each event's id, and whether an earlier event has its key and so lends that id.
    fn insert(&self) -> Statement {
        let column =
            |field: fn(&Row<'a>) -> &'a [u8]| self.rows.iter().map(move |row| text(field(row)));
        Statement::new(format!(
            "WITH numbered AS (\
               SELECT given.*, coalesce(first.id, nextval('@event_ids')) AS id, first.id IS NOT NULL AS known \
               FROM unnest($1, $2, $3, $4, $5, $6) AS given (job, type, worker, project, key, payload) \
               LEFT JOIN LATERAL (SELECT id FROM @events WHERE project = given.project AND key = given.key LIMIT 1) \
                 AS first ON true \
               WHERE {}\
             ), stored AS (\
               INSERT INTO @events SELECT id, now / 1000, job, now % 1000, type, worker, project, key, payload \
               FROM numbered, (SELECT (SELECT {CLOCK}) AS now) AS clock WHERE NOT known\
             ) SELECT id, known FROM numbered",
            is_known(FORMAT),
        ))
        .with(Vec::from_iter(self.rows.iter().map(job)), Type::INT8_ARRAY)
        .text_list(column(|row| row.event_type))
        .text_list(column(|row| row.worker))
        .text_list(column(|row| row.project_name()))
        .text_list(self.rows.iter().map(key))
        .text_list(column(|row| row.payload))
    }

    fn results(&self, session: &mut Session, records: &[Record]) -> Stored<Vec<Pushed>> {
        if records.len() != self.rows.len() {
            return Err(turned_away(session));
        }
        let pushed = |&(place, repeats): &(usize, bool)| {
            let known: bool = records[place].get(1)?;
            Ok(Pushed { id: records[place].number(0)?, duplicate: known || repeats })
        };
        self.places.iter().map(pushed).collect()
    }
}

/// For events with no keys. The statements lead up to the lock on the log.
fn by_copy(
    session: &mut Session,
    mut statements: Vec<Statement>,
    events: &Page,
) -> Stored<Vec<Pushed>> {
    let count = events.len() as u64;
    let reserve = format!(
        "SELECT setval('@event_ids', nextval('@event_ids') + $1 - 1), {CLOCK} WHERE {}",
        is_known(FORMAT)
    );
    statements.push(Statement::new(reserve).numbers([count]));
    let Some(reserved) = session.ask(statements)?.pop().and_then(|mut rows| rows.pop()) else {
        return Err(turned_away(session));
    };
    let last = reserved.number(0)?;
    let now_ms = reserved.number(1)?;
    let ids = last + 1 - count..=last;
    let seconds = signed(now_ms / 1000);
    let nanos = (now_ms % 1000) as u32 * 1_000_000;
    copy(
        session,
        events.rows().zip(ids.clone()).map(|(row, id)| Row { id, seconds, nanos, ..row }),
    )?;
    Ok(ids.map(|id| Pushed { id, duplicate: false }).collect())
}

/// Inserts rows as they are, in the open transaction.
pub fn copy<'a>(session: &mut Session, rows: impl Iterator<Item = Row<'a>>) -> Stored<()> {
    // The binary format has a signature, and then no flags and no extension.
    let mut input = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0".to_vec();
    for row in rows {
        let checked = row.flags & CHECKED != 0;
        let is_text = str::from_utf8(row.payload).is_ok_and(|text| checked || !text.contains('\0'));
        let millis = ((row.nanos / 1_000_000) as i16).to_be_bytes();
        let [id, seconds, job] =
            [signed(row.id), row.seconds, signed(row.job)].map(i64::to_be_bytes);
        let [event_type, worker, project, key] =
            [row.event_type, row.worker, row.project_name(), row.key].map(text);
        let fields: [Option<&[u8]>; 10] = [
            Some(&id),
            Some(&seconds),
            (row.job != 0).then_some(&job),
            checked.then_some(&millis),
            Some(event_type.as_bytes()),
            Some(worker.as_bytes()),
            Some(project.as_bytes()),
            (!key.is_empty()).then_some(key.as_bytes()),
            is_text.then_some(row.payload),
            (!is_text).then_some(row.payload),
        ];
        input.extend((fields.len() as i16).to_be_bytes());
        for field in fields {
            input.extend(field.map_or(-1, |bytes| bytes.len() as i32).to_be_bytes());
            input.extend_from_slice(field.unwrap_or_default());
        }
    }
    input.extend((-1_i16).to_be_bytes());
    let copy = Statement::new("COPY @events FROM STDIN (FORMAT binary)");
    session.ask(vec![Statement { input: Some(input), ..copy }]).map(drop)
}
