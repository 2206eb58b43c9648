//! Reads ahead for a worker that takes one event at a time.

use crate::store::{Store, Stored};
use crate::wit::{Page, Query, Scan};

const EVENTS_AT_MOST: u32 = 32;
const BYTES_AT_MOST: u32 = 32 << 10;

#[derive(Default)]
pub struct Events {
    /// A query for one event, and the store's answer when asked for several.
    ahead: Option<(Query, Scan)>,
    /// How many events in a row it has found there. It reads no more than that ahead, so that little
    /// is wasted when others write or the reader moves.
    hits: u32,
}

impl Events {
    pub fn read(&mut self, store: &dyn Store, query: &Query) -> Stored<Scan> {
        if query.max_events != 1 || query.backward || query.record_key.is_some() {
            return store.read(query);
        }
        if let Some(scan) = self.first_for(query) {
            self.hits = (self.hits + 1).min(EVENTS_AT_MOST);
            return Ok(scan);
        }
        let goes_on = self.ahead.as_ref().is_some_and(|(_, scan)| scan.reached == query.after);
        let max_events = if goes_on { self.hits.max(2) } else { 1 };
        let scan = store.read(&Query { max_events, max_bytes: BYTES_AT_MOST, ..query.clone() })?;
        self.hits *= u32::from(goes_on);
        // Payloads can be very large, and such a one is neither copied nor kept.
        if scan.events.len() <= 1 && scan.events.text.len() > BYTES_AT_MOST as usize {
            self.ahead = None;
            return Ok(scan);
        }
        let first = first_after(&scan, query.after).unwrap_or_else(|| scan.clone());
        self.ahead = Some((query.clone(), scan));
        Ok(first)
    }

    fn first_for(&self, query: &Query) -> Option<Scan> {
        let (asked, scan) = self.ahead.as_ref()?;
        let covers = asked.after <= query.after
            && asked.through == query.through
            && asked.hint == query.hint;
        first_after(scan, query.after).filter(|_| covers)
    }
}

/// The scan for the first of its events after a position, if it has one.
fn first_after(scan: &Scan, after: u64) -> Option<Scan> {
    let mut rows = scan.events.rows().skip_while(|row| row.id <= after);
    let first = rows.next()?;
    let reached = if rows.next().is_some() { first.id } else { scan.reached };
    Some(Scan { events: Page::from_iter([first]), reached, record_value: None, ..*scan })
}
