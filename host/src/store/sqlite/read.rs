//! Reads events into pages, through an index where the hint allows.

use rusqlite::types::ValueRef::{self, Text};
use rusqlite::{CachedStatement, Connection, OptionalExtension, Result, ToSql, params};

use super::columns::Columns;
use super::layout::Layout;
use super::state::runs;
use crate::page::{CHECKED, DEFAULT_PROJECT, HEADER_BYTES, NO_WORKER, PLAIN_TEXT, Row};
use crate::store::{fill_scan, is_filled, query_after, signed, unsigned};
use crate::wit::{EventsQuery, Page, Query, Scan};

/// A stretch this short is read whole: that beats consulting an index.
const SHORT_STRETCH: u64 = 16;
/// From so many rows on, reading them quickly repays compiling a statement that is not cached.
const LONG_STRETCH: u64 = 256;
/// With more types than this under the hint's prefixes, they are not looked up one by one.
const TYPES_AT_MOST: usize = 64;
/// How many index entries are sorted to serve prefixes that have more types than that.
const ENTRIES_AT_MOST: usize = 8192;
/// How many ids one read passes in a file with no index for the hint.
const UNINDEXED_STRETCH: u64 = 1 << 16;

/// The end of the log and the prune mark.
pub fn bounds(connection: &Connection, layout: Layout) -> Result<(u64, u64)> {
    let sql = match layout {
        Layout::Spoolctl => "SELECT max(id), 0 FROM job_events",
        Layout::Evq => statement!("bounds"),
        _ => statement!("bounds-busytown"),
    };
    let number = |row: &rusqlite::Row, index| {
        Ok::<_, rusqlite::Error>(unsigned(integer(row.get_ref(index)?)))
    };
    connection.prepare_cached(sql)?.query_row([], |row| Ok((number(row, 0)?, number(row, 1)?)))
}

/// The events' columns, in the order that `pack` expects.
fn select(layout: Layout, keys: bool) -> &'static str {
    match (layout, keys) {
        (Layout::Evq, false) => {
            "SELECT id, timestamp, type, worker_id, payload, project, job_id, millis FROM events"
        }
        (Layout::Evq, true) => {
            "SELECT id, timestamp, type, worker_id, payload, project, job_id, millis, key FROM events"
        }
        (Layout::Spoolctl, _) => {
            "SELECT id, at, event, worker_id, detail, NULL, job_id, NULL FROM job_events"
        }
        (Layout::BusytownPi, _) => {
            "SELECT id, timestamp, type, agent_id, payload, NULL, NULL, NULL, NULL FROM events"
        }
        _ => "SELECT id, timestamp, type, worker_id, payload, NULL, NULL, NULL, NULL FROM events",
    }
}

pub fn export(connection: &Connection, layout: Layout, query: &Query) -> Result<Page> {
    let mut reading = Reading { connection, layout, query, keys: true, page: Page::empty() };
    reading.stretch(query.after, query.through, "", None)?;
    Ok(reading.page)
}

pub fn by_ids(connection: &Connection, layout: Layout, wanted: &EventsQuery) -> Result<Page> {
    let query = &query_after(0, u32::MAX, wanted.max_bytes);
    let mut reading = Reading { connection, layout, query, keys: false, page: Page::empty() };
    for (after, through) in runs(&wanted.ids) {
        reading.stretch(after, through, "", None)?;
    }
    Ok(reading.page)
}

/// How many of busytown-pi's events refer to others, in columns that `export` has no place for.
pub fn count_linked_events(connection: &Connection) -> Result<u64> {
    let mut conditions = vec!["0".to_owned()];
    for column in ["correlation_id", "causation_id"] {
        if connection.prepare(&format!("SELECT {column} FROM events")).is_ok() {
            conditions.push(format!("{column} NOT NULL"));
        }
    }
    let sql = format!("SELECT count(*) FROM events WHERE {}", conditions.join(" OR "));
    connection.query_row(&sql, [], |row| row.get(0).map(unsigned))
}

/// Fills a scan that has its bounds already.
pub fn events(
    connection: &Connection,
    layout: Layout,
    query: &Query,
    scan: &mut Scan,
) -> Result<()> {
    let (mut after, mut through) = (query.after.max(scan.pruned), query.through.min(scan.end));
    if query.max_events == 0 || after >= through {
        return Ok(());
    }
    let mut reading = Reading { connection, layout, query, keys: false, page: Page::empty() };
    let expected = (through - after).min(query.max_events.into()) as usize;
    reading.page.headers.reserve(expected * HEADER_BYTES);
    reading.page.text.reserve((expected * 160).min(query.max_bytes as usize + 1024));

    let hint = &query.hint;
    let project = hint.project.as_deref().filter(|&name| name != DEFAULT_PROJECT);
    let by_type = !(hint.types.is_empty() && hint.type_prefixes.is_empty());
    match (layout, hint.job, project) {
        _ if through - after <= SHORT_STRETCH => reading.stretch(after, through, "", None)?,
        (Layout::Evq, Some(job), _) => {
            reading.stretch(after, through, "AND job_id = ?3", Some(&signed(job)))?
        }
        (Layout::Evq, None, _)
            if by_type && let Some(ids) = reading.ids_by_type(after, through)? =>
        {
            let last = ids.get(query.max_events as usize - 1).copied();
            scan.reached = last.map_or(scan.reached, |id| if query.backward { id - 1 } else { id });
            reading.these(&ids)?;
        }
        (Layout::Evq, None, Some(project)) => {
            reading.stretch(
                after,
                through,
                "AND project = ?3 AND project <> 'default'",
                Some(&project),
            )?;
        }
        (Layout::Spoolctl, Some(job), _) => {
            if through - after > UNINDEXED_STRETCH && query.backward {
                after = through - UNINDEXED_STRETCH;
                scan.reached = after;
            } else if through - after > UNINDEXED_STRETCH {
                through = after + UNINDEXED_STRETCH;
                scan.reached = through;
            }
            reading.stretch(after, through, "AND job_id = ?3", Some(&signed(job)))?;
        }
        _ => reading.stretch(after, through, "", None)?,
    }
    fill_scan(scan, query, reading.page);
    Ok(())
}

struct Reading<'a> {
    connection: &'a Connection,
    layout: Layout,
    query: &'a Query,
    keys: bool,
    page: Page,
}

impl Reading<'_> {
    fn order(&self) -> &'static str {
        if self.query.backward { "DESC" } else { "ASC" }
    }

    fn stretch(
        &mut self,
        after: u64,
        through: u64,
        condition: &str,
        value: Option<&dyn ToSql>,
    ) -> Result<()> {
        let select = select(self.layout, self.keys);
        if condition.is_empty()
            && through.saturating_sub(after).min(self.query.max_events.into()) >= LONG_STRETCH
        {
            let (after, through, order) = (signed(after), signed(through), self.order());
            let sql =
                format!("{select} WHERE id > {after} AND id <= {through} ORDER BY id {order}");
            let mut row = Columns::of(self.connection, &sql)?;
            while !is_filled(self.query, &self.page) && row.advance()? {
                pack(|index| row.get(index), self.layout, self.keys, &mut self.page);
            }
            return Ok(());
        }
        let sql =
            format!("{select} WHERE id > ?1 AND id <= ?2 {condition} ORDER BY id {}", self.order());
        let mut statement = self.connection.prepare_cached(&sql)?;
        statement.raw_bind_parameter(1, signed(after))?;
        statement.raw_bind_parameter(2, signed(through))?;
        value.map_or(Ok(()), |value| statement.raw_bind_parameter(3, value))?;
        self.take_rows(&mut statement)
    }

    fn these(&mut self, ids: &[u64]) -> Result<()> {
        let mut statement = self
            .connection
            .prepare_cached(&format!("{} WHERE id = ?", select(self.layout, false)))?;
        ids.iter().try_for_each(|&id| {
            statement.raw_bind_parameter(1, signed(id))?;
            self.take_rows(&mut statement)
        })
    }

    fn take_rows(&mut self, statement: &mut CachedStatement) -> Result<()> {
        let mut rows = statement.raw_query();
        while !is_filled(self.query, &self.page)
            && let Some(row) = rows.next()?
        {
            let column = |index| row.get_ref(index).unwrap_or(ValueRef::Null);
            pack(column, self.layout, self.keys, &mut self.page);
        }
        Ok(())
    }

    /// The first ids of the hinted types in the query's order, unless the index does not help.
    fn ids_by_type(&self, after: u64, through: u64) -> Result<Option<Vec<u64>>> {
        let (hint, most) = (&self.query.hint, self.query.max_events as usize);
        let mut types: Vec<Vec<u8>> =
            hint.types.iter().map(|name| name.clone().into_bytes()).collect();
        let mut ids = Vec::new();
        for prefix in &hint.type_prefixes {
            let (least, beyond) = (prefix.as_bytes(), &[prefix.as_bytes(), b"\xff"].concat());
            match self.types_between(least, beyond)? {
                Some(found) => types.extend(found),
                None => {
                    let sql =
                        "SELECT id FROM events INDEXED BY evq_by_type WHERE type >= ? AND type < ?";
                    let mut statement = self.connection.prepare_cached(sql)?;
                    let found = statement
                        .query_map([Text(least), Text(beyond)], |row| row.get(0).map(unsigned))?;
                    let found: Vec<u64> = found.take(ENTRIES_AT_MOST).collect::<Result<_>>()?;
                    if found.len() == ENTRIES_AT_MOST {
                        return Ok(None);
                    }
                    ids.extend(found.into_iter().filter(|&id| after < id && id <= through));
                }
            }
        }
        let sql = "SELECT id FROM events INDEXED BY evq_by_type WHERE type = ? AND id > ? AND id <= ? ORDER BY id";
        let mut statement = self.connection.prepare_cached(&format!("{sql} {}", self.order()))?;
        let (mut after, mut through) = (after, through);
        for name in types.iter().map(Some).chain([None]) {
            ids.sort_unstable_by_key(|&id| if self.query.backward { !id } else { id });
            ids.dedup();
            ids.truncate(most);
            // Once the page is full, a further type can only add nearer ids.
            match ids.get(most - 1) {
                Some(&last) if self.query.backward => after = last,
                Some(&last) => through = last,
                None => {}
            }
            let Some(name) = name else { break };
            let found = statement
                .query_map(params![Text(name), signed(after), signed(through)], |row| row.get(0))?;
            for id in found.take(most) {
                ids.push(unsigned(id?));
            }
        }
        // Where most events match, reading them all in order is quicker than finding each.
        let nearest = if self.query.backward { through } else { after };
        let dense = most > 64
            && ids.get(most - 1).is_some_and(|last| last.abs_diff(nearest) < 3 * most as u64);
        Ok((!dense).then_some(ids))
    }

    /// The distinct types in a range, by one seek each, unless there are too many.
    fn types_between(&self, least: &[u8], beyond: &[u8]) -> Result<Option<Vec<Vec<u8>>>> {
        let sql = "SELECT type FROM events INDEXED BY evq_by_type WHERE type >= ? AND type < ? ORDER BY type LIMIT 1";
        let mut statement = self.connection.prepare_cached(sql)?;
        let (mut types, mut from) = (Vec::new(), least.to_vec());
        while types.len() < TYPES_AT_MOST {
            let next = statement
                .query_row([Text(&from), Text(beyond)], |row| Ok(bytes(row.get_ref(0)?).to_vec()));
            let Some(name) = next.optional()? else { return Ok(Some(types)) };
            from = [&name[..], b"\0"].concat();
            types.push(name);
        }
        Ok(None)
    }
}

/// A column with text affinity holds text, a blob or null.
pub fn bytes(value: ValueRef<'_>) -> &[u8] {
    match value {
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => bytes,
        _ => &[],
    }
}

/// Other programs can put anything in a number's column; what is no number reads as 0.
pub fn integer(value: ValueRef) -> i64 {
    match value {
        ValueRef::Integer(number) => number,
        ValueRef::Real(number) => number as i64,
        _ => 0,
    }
}

#[inline]
fn pack<'r>(column: impl Fn(usize) -> ValueRef<'r>, layout: Layout, keys: bool, page: &mut Page) {
    let (time, worker, payload) = (column(1), column(3), column(4));
    let project = bytes(column(5));
    let mut event = Row {
        id: unsigned(integer(column(0))),
        seconds: integer(time),
        nanos: 0,
        job: unsigned(integer(column(6))),
        flags: if worker == ValueRef::Null { NO_WORKER } else { 0 },
        event_type: bytes(column(2)),
        worker: bytes(worker),
        project: if project == DEFAULT_PROJECT.as_bytes() { &[] } else { project },
        key: if keys { bytes(column(8)) } else { &[] },
        payload: if payload == ValueRef::Null { b"null" } else { bytes(payload) },
    };
    if let ValueRef::Integer(millis @ 0..1000) = column(7) {
        event.nanos = millis as u32 * 1_000_000;
        event.flags |= CHECKED;
    } else if let ValueRef::Real(at) = time {
        event.seconds = at.floor() as i64;
        event.nanos = (((at - at.floor()) * 1e9).round() as u32).min(999_999_999);
    }
    if layout == Layout::Spoolctl && payload != ValueRef::Null {
        event.flags |= PLAIN_TEXT;
    }
    page.push(&event);
}
