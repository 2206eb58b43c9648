//! Chooses among the ways to read the log, and checks that each read is of the same store.

use super::row::Row;
use super::{Open, Postgres, lookup, read, sparse};
use crate::store::{Stored, empty_scan, failed};
use crate::wit::{Query, Read, Rows, Scan};

impl Postgres {
    /// The scans for a query and for other reads, if they are a follower's and its guess is right.
    pub(super) fn scans_at_tip(
        &mut self,
        query: &Query,
        others: &[Read],
    ) -> Stored<Option<Vec<Scan>>> {
        let Some(guess) = self.tip.guess(query, others).filter(|_| self.open.is_none()) else {
            return Ok(None);
        };
        let replies = self.session.ask_expected(guess.statement())?;
        let Some(mut scans) = self.checked(|identity| guess.scans(&replies[0], identity))? else {
            return Ok(None);
        };
        let scan = self.look_further(query, scans.remove(0))?;
        self.tip.expect_more_of(query, others);
        scans.insert(0, scan);
        Ok(Some(scans))
    }

    /// Sends a follower's next read as it wakes, so that the server works while the component does.
    /// The answer is good for that one step. After it, someone may know of a later commit.
    pub(super) fn read_ahead(&mut self, has_woken: bool) {
        let Some(connection) = &mut self.session.connection else { return };
        connection.ahead = None;
        if has_woken && let Some(read) = self.tip.take_expected() {
            connection.send_ahead(read);
        }
    }

    pub(super) fn scan(&mut self, query: &Query, keys: bool) -> Stored<Scan> {
        if !self.exists()? {
            return Ok(empty_scan(query, 0, 0));
        }
        if !keys && let Some(mut scans) = self.scans_at_tip(query, &[])? {
            return Ok(scans.remove(0));
        }
        let rows = match &mut self.open {
            Some(Open::OnGroup(reads)) if query.max_events > 0 => {
                self.last_search = Some((reads.group.clone(), query.clone()));
                reads.rows_for(&mut self.session, query)?
            }
            _ => self.session.ask(vec![read::statement(query)])?.remove(0),
        };
        let scan = self.checked(|identity| read::near_scan(query, &rows, keys, identity))?;
        self.look_further(query, scan)
    }

    /// Notes the log's end, and goes on by an index if a scan has found no wanted event nearby.
    fn look_further(&mut self, query: &Query, scan: Scan) -> Stored<Scan> {
        self.tip.note(scan.end);
        let Some(rest) = sparse::rest(query, &scan) else { return Ok(scan) };
        let Some(statement) = sparse::statement(&mut self.session, &rest)? else { return Ok(scan) };
        let replies = self.session.ask(vec![statement])?;
        self.checked(|identity| read::scan(&rest, &replies[0], false, identity))
    }

    /// Runs a conversion of rows, and checks the identity of the store if it finds that in them.
    pub(super) fn checked<T>(
        &mut self,
        convert: impl FnOnce(&mut Option<String>) -> Stored<T>,
    ) -> Stored<T> {
        let mut found = None;
        let result = convert(&mut found)?;
        if let Some(found) = found.filter(|_| !matches!(self.open, Some(Open::Creating)))
            && *self.identity.get_or_insert_with(|| found.clone()) != found
        {
            let message =
                format!("the queue at {} was replaced while in use", self.session.address);
            return Err(failed(message, "start again to use the one that is there now"));
        }
        Ok(result)
    }

    /// The results of reads, given the head and the rows of their other statements.
    pub(super) fn results(
        &mut self,
        reads: &[Read],
        head: &[Row],
        replies: &[Vec<Row>],
    ) -> Stored<Vec<Rows>> {
        let results = self.checked(|identity| lookup::results(reads, head, replies, identity))?;
        let finish = |(read, rows): (&Read, Rows)| match (read, rows) {
            (Read::Log(query), Rows::Scan(scan)) => self.look_further(query, scan).map(Rows::Scan),
            (_, rows) => Ok(rows),
        };
        reads.iter().zip(results).map(finish).collect()
    }
}
