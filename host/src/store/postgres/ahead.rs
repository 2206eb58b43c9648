//! Reads ahead for a claim, which would otherwise need two more round trips while it holds its lock.
//!
//! A claim reads the log from its position, and then the rows on the events that it found. Mostly it
//! asks as the claim before it did, its position is the group's highest lease, and there are no such rows.

use super::put::Presence;
use super::row::{Replies, Row};
use super::session::Session;
use super::statement::Statement;
use super::{first, read};
use crate::store::Stored;
use crate::wit::{Entry, Lease, Mark, Query, Read, Rows};

const NEXT_MARK: &str = "(SELECT event_id FROM @marks WHERE event_id > after ORDER BY 1 LIMIT 1)";

/// The later of a position and the last event on which a group has a lease.
fn past_leases(position: &str, group: &str) -> String {
    format!(
        "coalesce((SELECT event_id FROM @leases WHERE group_name = {group} AND event_id > {position} \
                   ORDER BY event_id DESC LIMIT 1), {position})"
    )
}

/// The statements for a guess: an earlier query from past the group's leases, and the vacancy there.
pub fn guess(group: &str, earlier: &Query, known_end: u64) -> Vec<Statement> {
    let limits = read::limits(earlier).text(group);
    let after = past_leases("$2", &limits.latest());
    if first::suits(earlier) {
        // These are the columns of `Vacancy::at`. No lease comes after the last one.
        let vacancy = ["after", "NULL::int8", NEXT_MARK].map(String::from);
        return vec![first::select(limits, earlier, known_end, Some(&after), &vacancy)];
    }
    let (statement, wanted) = read::wanted(limits, earlier, &after);
    vec![
        read::selecting(statement, earlier, &wanted),
        Vacancy::at(&past_leases("$2", "$1"), group, earlier.after),
    ]
}

/// What a transaction on a group has read, and so knows until it ends.
#[derive(Default)]
pub struct GroupReads {
    pub group: String,
    pub vacancy: Option<Vacancy>,
    /// A query that it may come to, and the rows for that.
    guess: Option<(Query, Vec<Row>)>,
    /// The events with a lease of the group, and the keys of records, that it found as it began.
    leases: Vec<u64>,
    records: Vec<String>,
}

impl GroupReads {
    pub fn new(group: &str) -> Self {
        GroupReads { group: group.into(), ..GroupReads::default() }
    }

    /// Takes the replies to `guess`.
    pub fn keep_guess(
        &mut self,
        earlier: &Query,
        known_end: u64,
        mut replies: Replies,
    ) -> Stored<()> {
        let vacancy = match replies[0].first() {
            _ if !first::suits(earlier) => Vacancy::new(&self.group, &replies[1][0], 0)?,
            Some(row) if first::bounds(earlier, row)?.end >= known_end => {
                Vacancy::new(&self.group, row, first::ADDED_AT)?
            }
            _ => return Ok(()),
        };
        self.guess = Some((Query { after: vacancy.after, ..earlier.clone() }, replies.remove(0)));
        self.vacancy = Some(vacancy);
        Ok(())
    }

    /// Takes note of the rows that some reads have found.
    pub fn keep_found(&mut self, reads: &[Read], results: &[Rows]) {
        for found in reads.iter().zip(results) {
            match found {
                (Read::Value(key), Rows::Value(Some(_))) => self.records.push(key.clone()),
                (_, Rows::Leases(leases)) => {
                    let own = leases.iter().filter(|lease| lease.group == self.group);
                    self.leases.extend(own.map(|lease| lease.event));
                }
                _ => {}
            }
        }
    }

    pub fn lease(&self, lease: &Lease) -> Presence {
        let Lease { group, event, .. } = lease;
        let is_vacant = |it: &Vacancy| *event > 0 && it.has_no_leases(group, event - 1, *event);
        if self.vacancy.as_ref().is_some_and(is_vacant) {
            return Presence::Missing;
        }
        let is_there = *group == self.group && self.leases.contains(event);
        if is_there { Presence::There } else { Presence::Unknown }
    }

    pub fn mark(&self, mark: &Mark) -> Presence {
        let is_vacant =
            |it: &Vacancy| mark.event > 0 && it.has_no_marks(mark.event - 1, mark.event);
        let is_missing = self.vacancy.as_ref().is_some_and(is_vacant);
        if is_missing { Presence::Missing } else { Presence::Unknown }
    }

    pub fn record(&self, entry: &Entry) -> Presence {
        if self.records.contains(&entry.key) { Presence::There } else { Presence::Unknown }
    }

    /// The rows of `read::statement`.
    pub fn rows_for(&mut self, session: &mut Session, query: &Query) -> Stored<Vec<Row>> {
        if let Some((_, rows)) = self.guess.take_if(|(guessed, _)| guessed == query) {
            return Ok(rows);
        }
        let vacancy = Vacancy::at("$2", &self.group, query.after);
        let mut replies = session.ask(vec![read::statement(query), vacancy])?;
        self.vacancy = Some(Vacancy::new(&self.group, &replies[1][0], 0)?);
        Ok(replies.remove(0))
    }
}

/// Where a group has no leases and there are no marks, until its transaction ends.
pub struct Vacancy {
    group: String,
    after: u64,
    next_lease: u64,
    next_mark: u64,
}

impl Vacancy {
    fn at(position: &str, group: &str, after: u64) -> Statement {
        Statement::new(format!(
            "SELECT after, \
               (SELECT event_id FROM @leases WHERE group_name = $1 AND event_id > after ORDER BY 1 LIMIT 1), \
               {NEXT_MARK} \
             FROM (SELECT {position} AS after OFFSET 0) AS start"
        ))
        .text(group)
        .numbers([after])
    }

    /// From a row that has the three columns of `at`, beginning at `column`.
    fn new(group: &str, row: &Row, column: usize) -> Stored<Self> {
        Ok(Vacancy {
            group: group.into(),
            after: row.number(column)?,
            next_lease: row.maybe_number(column + 1)?.unwrap_or(u64::MAX),
            next_mark: row.maybe_number(column + 2)?.unwrap_or(u64::MAX),
        })
    }

    pub fn has_no_leases(&self, group: &str, after: u64, through: u64) -> bool {
        group == self.group && after >= self.after && through < self.next_lease
    }

    pub fn has_no_marks(&self, after: u64, through: u64) -> bool {
        after >= self.after && through < self.next_mark
    }

    /// The result of a read, if it is sure to find nothing.
    pub fn answer(&self, read: &Read) -> Option<Rows> {
        let span = |events: &[u64]| Some((events.first()?.checked_sub(1)?, *events.last()?));
        match read {
            Read::Leases(query) => {
                let (after, through) = span(&query.events)?;
                self.has_no_leases(&query.group, after, through).then(|| Rows::Leases(Vec::new()))
            }
            Read::Marks(events) => {
                let (after, through) = span(events)?;
                self.has_no_marks(after, through).then(|| Rows::Marks(Vec::new()))
            }
            _ => None,
        }
    }
}
