//! The read of a follower that has caught up with a log that grows by one event at a time.
//!
//! It asks for a page, but the first event is most likely all there is, and that read is quicker.
//! If the guess is wrong, the page is read after all, and so it is until events come singly again.

use super::row::Row;
use super::statement::Statement;
use super::{first, read};
use crate::store::Stored;
use crate::wit::{Query, Read, Scan};

/// What the reads so far have shown of the log's end.
#[derive(Default)]
pub struct Tip {
    end: u64,
    grew_by_one: bool,
}

impl Tip {
    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn note(&mut self, end: u64) {
        if end != self.end {
            *self = Tip { end, grew_by_one: end == self.end + 1 };
        }
    }

    /// The guess for a query, and for reads beside it that want only the bounds and a record.
    pub fn guess<'a>(&self, query: &'a Query, others: &'a [Read]) -> Option<Guess<'a>> {
        let follows = query.after == self.end && query.max_events > 0 && !query.backward;
        if !self.grew_by_one || !follows {
            return None;
        }
        let single = Query { max_events: 1, ..query.clone() };
        let others = others.iter().map(|read| match read {
            Read::Log(other) if other.max_events == 0 => Some(other),
            _ => None,
        });
        Some(Guess { query, single, others: others.collect::<Option<_>>()? })
    }
}

pub struct Guess<'a> {
    query: &'a Query,
    single: Query,
    others: Vec<&'a Query>,
}

impl Guess<'_> {
    pub fn statement(&self) -> Statement {
        let mut statement = read::limits(&self.single);
        let mut records = Vec::new();
        for other in &self.others {
            statement = statement.text(other.record_key.as_deref());
            records.push(read::record(&statement.latest()));
        }
        first::select(statement, &self.single, self.query.after, None, &records)
    }

    /// The scans for the query and for the others, or None if the guess was wrong.
    pub fn scans(&self, rows: &[Row], identity: &mut Option<String>) -> Stored<Option<Vec<Scan>>> {
        let scan = read::near_scan(&self.single, rows, false, identity)?;
        let has_all = scan.events.is_empty()
            || self.query.max_events == 1
            || scan.reached == self.query.through.min(scan.end);
        let has_shrunk = scan.end < self.query.after;
        let Some(row) = rows.first().filter(|_| has_all && !has_shrunk) else { return Ok(None) };
        let mut scans = vec![scan];
        for (other, column) in self.others.iter().zip(first::ADDED_AT..) {
            scans.push(Scan { record_value: row.get(column)?, ..first::bounds(other, row)? });
        }
        Ok(Some(scans))
    }
}
