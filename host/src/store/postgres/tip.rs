//! The read of a follower that has caught up with a log that grows by one event at a time.
//!
//! It asks for a page, but one event is most likely all there is, and that read is quicker.
//! If the guess is wrong, the page is read after all, and so it is until events come singly again.

use super::row::Row;
use super::statement::Statement;
use super::{first, read};
use crate::store::Stored;
use crate::wit::{Query, Read, Scan};

/// Has the columns of `first::select`, with one record added. The last event also shows where the
/// log ends, which spares the server a search. If it is the one that the follower has had, its id and
/// payload are left out. If that one is gone, there is no row.
const LAST_EVENT: &str = "SELECT nullif(id, $1), timestamp, job_id, millis, type, worker_id, project, key, \
    CASE WHEN id > $1 THEN payload END, CASE WHEN id > $1 THEN payload_bytes END, \
    id, (ARRAY(SELECT pruned FROM @evq_log))[1], '@evq_log'::regclass::oid, \
    (SELECT value FROM @records WHERE key = $2), (SELECT value FROM @records WHERE key = $3) \
    FROM @events WHERE id >= $1 ORDER BY id DESC LIMIT 1";

/// What the reads so far have shown of the log's end.
#[derive(Default)]
pub struct Tip {
    end: u64,
    grew_by_one: bool,
    /// What a follower will ask next, if the latest guess was right.
    expected: Option<Statement>,
}

impl Tip {
    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn note(&mut self, end: u64) {
        if end != self.end {
            *self = Tip { end, grew_by_one: end == self.end + 1, expected: None };
        }
    }

    /// Takes the reads of a right guess, once the log's new end is noted.
    pub fn expect_more_of(&mut self, query: &Query, others: &[Read]) {
        let next = Query { after: self.end, ..query.clone() };
        self.expected = self.guess(&next, others).map(|guess| guess.statement());
    }

    pub fn take_expected(&mut self) -> Option<Statement> {
        self.expected.take()
    }

    /// The guess for a query, and for one read beside it that wants only the bounds and a record.
    pub fn guess<'a>(&self, query: &'a Query, others: &'a [Read]) -> Option<Guess<'a>> {
        let follows = query.after == self.end && query.through > self.end && !query.backward;
        if !self.grew_by_one || !follows || query.max_events == 0 {
            return None;
        }
        let other = match others {
            [] => None,
            [Read::Log(other)] if other.max_events == 0 => Some(other),
            _ => return None,
        };
        Some(Guess { query, single: Query { max_events: 1, ..query.clone() }, other })
    }
}

pub struct Guess<'a> {
    query: &'a Query,
    single: Query,
    other: Option<&'a Query>,
}

impl Guess<'_> {
    pub fn statement(&self) -> Statement {
        let other_key = self.other.and_then(|other| other.record_key.as_deref());
        // With a hint the last event may be unwanted, and its payload must not be sent.
        if read::has_hint(self.query) {
            let limits = read::limits(&self.single).text(other_key);
            let record = read::record(&limits.latest());
            return first::select(limits, &self.single, self.query.after, None, &[record]);
        }
        let statement = Statement::new(LAST_EVENT).numbers([self.query.after]);
        statement.text(self.query.record_key.as_deref()).text(other_key)
    }

    /// The scans for the query and for the other read, or None if the guess was wrong.
    pub fn scans(&self, rows: &[Row], identity: &mut Option<String>) -> Stored<Option<Vec<Scan>>> {
        let scan = read::near_scan(&self.single, rows, false, identity)?;
        let Some(row) = rows.first().filter(|_| self.is_right(&scan)) else { return Ok(None) };
        let mut scans = vec![scan];
        if let Some(other) = self.other {
            let record_value = row.get(first::ADDED_AT)?;
            scans.push(Scan { record_value, ..first::bounds(other, row)? });
        }
        Ok(Some(scans))
    }

    fn is_right(&self, scan: &Scan) -> bool {
        let Query { after, through, max_events, .. } = *self.query;
        let Some(id) = scan.events.last_id() else { return scan.end >= after };
        let is_first = id == after + 1 || read::has_hint(self.query);
        is_first && (max_events == 1 || scan.reached == through.min(scan.end))
    }
}
