//! Reads events, and the bounds of the log, in one statement and so from one snapshot.

use super::first;
use super::row::Row as Record;
use super::statement::Statement;
use crate::page::{CHECKED, DEFAULT_PROJECT, Row};
use crate::store::{Stored, empty_scan, fill_scan, is_filled};
use crate::wit::{EventsQuery, Hint, Page, Query, Scan};

/// A read with a hint looks at this many ids at most, so that it is short however few are wanted.
const WINDOW: u64 = 8192;
const END: &str = "greatest(given, (SELECT id FROM @events ORDER BY id DESC LIMIT 1))";

pub fn order(query: &Query) -> &'static str {
    if query.backward { "DESC" } else { "ASC" }
}

pub fn has_hint(query: &Query) -> bool {
    let Hint { types, type_prefixes, project, job } = &query.hint;
    !types.is_empty() || !type_prefixes.is_empty() || project.is_some() || job.is_some()
}

/// The value of the record whose key is in a parameter.
pub fn record(key: &str) -> String {
    format!("(SELECT value FROM @records WHERE key = {key})")
}

/// Selects the bounds, in a row with id 0.
fn bounds() -> String {
    format!(
        "SELECT 0::int8, {END}, pruned, NULL::int2, tableoid::text, {}, \
         NULL, NULL, NULL, NULL::bytea FROM @evq_log",
        record("$1")
    )
}

/// A statement with no SQL yet, where `$1` to `$5` are the query's `record_key`, `after`, `through`,
/// `max_events` and `max_bytes`.
pub fn limits(query: &Query) -> Statement {
    let Query { after, through, max_events, max_bytes, .. } = *query;
    let statement = Statement::new("").text(query.record_key.as_deref());
    statement.numbers([after, through, max_events.into(), max_bytes.into()])
}

/// Has such a statement select the bounds, and a page of the events that meet a condition.
pub fn selecting(limits: Statement, query: &Query, wanted: &str) -> Statement {
    let order = order(query);
    let wanted = format!("{wanted} ORDER BY id {order} LIMIT $4");
    let sql = format!("{} UNION ALL {}", bounds(), select_events(&wanted, order, "$5"));
    Statement { sql, ..limits }
}

/// Selects the bounds and the events that the query asks for, with a hint only those in its window.
pub fn statement(query: &Query) -> Statement {
    if query.max_events == 0 {
        return Statement::new(bounds()).text(query.record_key.as_deref());
    }
    if first::suits(query) {
        return first::select(limits(query), query, 0, None, &[]);
    }
    let (statement, wanted) = wanted(limits(query), query, "$2");
    selecting(statement, query, &wanted)
}

/// The condition that the query's events meet, with an expression in place of its `after`.
/// The statement gains the parameters for that.
pub fn wanted(mut statement: Statement, query: &Query, after: &str) -> (Statement, String) {
    let hint = &query.hint;
    let mut wanted = match (has_hint(query), query.backward) {
        (false, _) => format!("id > {after} AND id <= $3"),
        (true, false) => format!("id > {after} AND id <= least($3 - {WINDOW}, {after}) + {WINDOW}"),
        (true, true) => format!(
            "id > greatest({after}, least($3, (SELECT {END} FROM @evq_log)) - {WINDOW}) AND id <= $3"
        ),
    };
    // No index can serve these conditions as they are written, so the server walks the window.
    if !hint.types.is_empty() || !hint.type_prefixes.is_empty() {
        statement = statement.text_list(&hint.types);
        wanted += &format!(" AND (type || '' = ANY ({})", statement.latest());
        for prefix in &hint.type_prefixes {
            statement = statement.text(&**prefix);
            wanted += &format!(" OR starts_with(type, {})", statement.latest());
        }
        wanted += ")";
    }
    if let Some(project) = &hint.project {
        statement = statement.text(&**project);
        wanted += &format!(" AND project IS NOT DISTINCT FROM {}", statement.latest());
    }
    if let Some(job) = hint.job {
        statement = statement.numbers([job]);
        wanted += &format!(" AND job_id IS NOT DISTINCT FROM {}", statement.latest());
    }
    (statement, wanted)
}

pub fn by_ids(query: &EventsQuery) -> Statement {
    let sql = select_events("id = ANY ($1) ORDER BY id", "ASC", "$2") + " ORDER BY id";
    Statement::new(sql).number_list(query.ids.iter().copied()).numbers([query.max_bytes.into()])
}

/// The events that meet a condition, up to the one whose payload brings them to `max_bytes`.
fn select_events(condition: &str, order: &str, max_bytes: &str) -> String {
    format!(
        "SELECT id, timestamp, job_id, millis, type, worker_id, project, key, payload, payload_bytes FROM (\
           SELECT *, sum(coalesce(octet_length(payload), octet_length(payload_bytes))) \
             OVER (ORDER BY id {order} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before \
           FROM (SELECT * FROM @events WHERE {condition}) AS wanted\
         ) AS weighed WHERE before IS NULL OR before < {max_bytes}"
    )
}

/// The result of `by_ids`.
pub fn page(query: &EventsQuery, records: &[Record]) -> Stored<Page> {
    let mut page = Page::empty();
    for record in records {
        page.push(&event(record, false)?);
        if page.text.len() >= query.max_bytes as usize {
            break;
        }
    }
    Ok(page)
}

pub fn event(record: &Record, keys: bool) -> Stored<Row<'_>> {
    let bytes = |index| record.bytes(index);
    let millis = record.get::<Option<i16>>(3)?.filter(|millis| (0..1000).contains(millis));
    Ok(Row {
        id: record.number(0)?,
        seconds: record.get(1)?,
        job: record.maybe_number(2)?.unwrap_or(0),
        nanos: millis.unwrap_or(0) as u32 * 1_000_000,
        flags: millis.map_or(0, |_| CHECKED),
        event_type: bytes(4).unwrap_or_default(),
        worker: bytes(5).unwrap_or_default(),
        project: bytes(6).filter(|name| *name != DEFAULT_PROJECT.as_bytes()).unwrap_or_default(),
        key: bytes(7).filter(|_| keys).unwrap_or_default(),
        payload: bytes(8).or(bytes(9)).unwrap_or(b"null"),
    })
}

/// The result of `statement`.
pub fn near_scan(
    query: &Query,
    records: &[Record],
    keys: bool,
    identity: &mut Option<String>,
) -> Stored<Scan> {
    let convert = if first::suits(query) { first::scan } else { scan };
    let mut scan = convert(query, records, keys, identity)?;
    if has_hint(query) && query.max_events > 0 {
        scan.reached = match query.backward {
            true => scan.reached.max(query.through.min(scan.end).saturating_sub(WINDOW)),
            false => scan.reached.min(query.after.saturating_add(WINDOW)),
        };
    }
    Ok(scan)
}

/// The result of a statement that looks as far as the query does. It sets `identity` to what tells
/// this store from a later one in its place.
pub fn scan(
    query: &Query,
    records: &[Record],
    keys: bool,
    identity: &mut Option<String>,
) -> Stored<Scan> {
    let mut scan = empty_scan(query, 0, 0);
    let mut rows = Vec::with_capacity(records.len());
    for record in records {
        if record.get::<i64>(0)? == 0 {
            scan = empty_scan(query, record.number(1)?, record.number(2)?);
            *identity = record.get(4)?;
            scan.record_value = record.get(5)?;
        } else {
            rows.push(event(record, keys)?);
        }
    }
    rows.sort_by_key(|row| if query.backward { !row.id } else { row.id });
    let mut page = Page::empty();
    for row in rows {
        if page.is_empty() || !is_filled(query, &page) {
            page.push(&row);
        }
    }
    fill_scan(&mut scan, query, page);
    Ok(scan)
}
