//! The reads of `evq:store/transactions`. All single records share one statement, the head, and
//! each other read has its own.

use std::collections::HashMap;

use super::row::Row;
use super::statement::{CLOCK, Statement};
use super::{read, state};
use crate::store::{Stored, failed};
use crate::wit::{Read, Rows};

/// Selects the clock and the store's format, beside each record that the reads ask for.
pub fn head(reads: &[Read]) -> Statement {
    let keys = reads.iter().filter_map(|read| match read {
        Read::Value(key) => Some(&**key),
        _ => None,
    });
    Statement::new(format!(
        "SELECT {CLOCK}, format::int8, key, value FROM @evq_log LEFT JOIN @records ON key = ANY ($1)"
    ))
    .text_list(keys)
}

/// The clock and the format, from the rows of the head.
pub fn clock_and_format(head: &[Row]) -> Stored<(u64, u64)> {
    let Some(row) = head.first() else {
        let remedy = "check that the queue's tables are as evq made them";
        return Err(failed("the queue's table evq_log is empty", remedy));
    };
    Ok((row.number(0)?, row.number(1)?))
}

/// None for a read that is in the head.
pub fn statement(read: &Read) -> Option<Statement> {
    Some(match read {
        Read::Value(_) => return None,
        Read::Log(query) => read::statement(query),
        Read::Events(query) => read::by_ids(query),
        Read::Cursors(query) => Statement::new(format!(
            "SELECT worker_id, since FROM @cursors WHERE worker_id {} $1 ORDER BY 1 LIMIT $2",
            if query.after.is_some() { ">" } else { ">=" }
        ))
        .text(query.after.as_deref().unwrap_or(""))
        .numbers([query.limit.into()]),
        Read::Marks(events) => {
            Statement::new("SELECT * FROM @marks WHERE event_id = ANY ($1) ORDER BY 1")
                .number_list(events.iter().copied())
        }
        Read::Leases(query) => state::select_leases_on(&query.group, &query.events),
        Read::Unfinished(query) => {
            let after = (query.after_due_at_ms, query.after_event);
            state::select_unfinished(&query.group, after, query.limit)
        }
        Read::Keys(keys) => Statement::new(
            "SELECT (SELECT id FROM @events WHERE project = wanted.project AND key = wanted.key) \
             FROM unnest($1, $2) AS wanted (project, key)",
        )
        .text_list(keys.iter().map(|it| &*it.project))
        .text_list(keys.iter().map(|it| &*it.key)),
        // The inner limit bounds the read, since no index serves `starts_with`.
        Read::Records(query) => {
            let after = query.after.as_deref().filter(|after| *after >= &*query.prefix);
            Statement::new(format!(
                "SELECT * FROM (SELECT * FROM @records WHERE key {} $2 ORDER BY key LIMIT $3) AS near \
                 WHERE starts_with(key, $1) ORDER BY key",
                if after.is_some() { ">" } else { ">=" }
            ))
            .text(&*query.prefix)
            .text(after.unwrap_or(&query.prefix))
            .numbers([query.limit.into()])
        }
    })
}

pub fn each<T>(rows: &[Row], convert: fn(&Row) -> Stored<T>) -> Stored<Vec<T>> {
    rows.iter().map(convert).collect()
}

/// What the reads return, given the head and the rows of the other statements. A store that does
/// not exist has neither. A read of the log also sets `identity`.
pub fn results(
    reads: &[Read],
    head: &[Row],
    replies: &[Vec<Row>],
    identity: &mut Option<String>,
) -> Stored<Vec<Rows>> {
    let mut values = HashMap::<&str, &str>::new();
    for row in head.iter().filter(|row| row.bytes(2).is_some()) {
        values.insert(row.get(2)?, row.get(3)?);
    }
    let mut replies = replies.iter();
    let mut rows = || replies.next().map_or(&[][..], Vec::as_slice);
    let result = |read: &Read| {
        Ok(match read {
            Read::Value(key) => Rows::Value(values.get(&**key).map(|value| value.to_string())),
            Read::Log(query) => Rows::Scan(read::near_scan(query, rows(), false, identity)?),
            Read::Events(query) => Rows::Events(read::page(query, rows())?),
            Read::Cursors(_) => Rows::Cursors(each(rows(), state::cursor)?),
            Read::Marks(_) => Rows::Marks(each(rows(), state::mark)?),
            Read::Leases(_) | Read::Unfinished(_) => Rows::Leases(each(rows(), state::lease)?),
            Read::Records(_) => Rows::Records(each(rows(), state::entry)?),
            Read::Keys(keys) => {
                let mut ids = each(rows(), |row| row.maybe_number(0))?;
                ids.resize(keys.len(), None);
                Rows::Ids(ids)
            }
        })
    };
    reads.iter().map(result).collect()
}
