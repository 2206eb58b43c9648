//! What is known of one group's leases, and of the marks.

use std::ops::Range;

use crate::limits::POSITION_MAX;
use crate::store::{Store, Stored};
use crate::wit::{ClaimState, Lease, Mark};

const UNFINISHED_AT_MOST: usize = 16;

#[derive(Default)]
pub struct Claims {
    group: String,
    /// All its leases that are not done, by due time and event, if they are few and known.
    unfinished: Option<Vec<Lease>>,
    /// Events on which it has no lease.
    unleased: Range<u64>,
    /// Events that have no mark.
    unmarked: Range<u64>,
}

fn order(lease: &Lease) -> (u64, u64) {
    (lease.due_at_ms, lease.event)
}

/// Takes an event out of a range, and with it those before: claims move up the log.
fn pass(range: &mut Range<u64>, event: u64) {
    if range.contains(&event) {
        range.start = event + 1;
    }
}

/// The row on an event, if any. The read for that also shows how far on there is none.
fn row_on<T>(
    event: u64,
    vacant: &mut Range<u64>,
    first_after: impl FnOnce(u64) -> Stored<Vec<T>>,
    event_of: fn(&T) -> u64,
) -> Stored<Vec<T>> {
    if vacant.contains(&event) {
        return Ok(Vec::new());
    }
    let rows = first_after(event.saturating_sub(1))?;
    let next = rows.first().map_or(POSITION_MAX, event_of);
    if next == event && !rows.is_empty() {
        return Ok(rows);
    }
    *vacant = event..next;
    Ok(Vec::new())
}

impl Claims {
    fn turn_to(&mut self, group: &str) {
        if self.group != group {
            *self = Claims { group: group.into(), ..Claims::default() };
        }
    }

    pub fn lease(&mut self, store: &dyn Store, group: &str, event: u64) -> Stored<Vec<Lease>> {
        self.turn_to(group);
        if let Some(lease) = self.unfinished.iter().flatten().find(|lease| lease.event == event) {
            return Ok(vec![lease.clone()]);
        }
        let first_after = |after| store.leases(group, after, POSITION_MAX, 1);
        row_on(event, &mut self.unleased, first_after, |lease| lease.event)
    }

    pub fn mark(&mut self, store: &dyn Store, event: u64) -> Stored<Vec<Mark>> {
        let first_after = |after| store.marks(after, POSITION_MAX, 1);
        row_on(event, &mut self.unmarked, first_after, |mark| mark.event)
    }

    pub fn unfinished(
        &mut self,
        store: &dyn Store,
        group: &str,
        after: (u64, u64),
        limit: u32,
    ) -> Stored<Vec<Lease>> {
        self.turn_to(group);
        if let Some(all) = &self.unfinished {
            let later = all.iter().filter(|lease| order(lease) > after);
            return Ok(later.take(limit as usize).cloned().collect());
        }
        let leases = store.unfinished(group, after, limit)?;
        if after == (0, 0) && leases.len() < UNFINISHED_AT_MOST.min(limit as usize) {
            self.unfinished = Some(leases.clone());
        }
        Ok(leases)
    }

    pub fn note_mark(&mut self, event: u64) {
        pass(&mut self.unmarked, event);
    }

    pub fn note_lease(&mut self, lease: &Lease) {
        if lease.group != self.group {
            return;
        }
        pass(&mut self.unleased, lease.event);
        let Some(all) = &mut self.unfinished else { return };
        all.retain(|known| known.event != lease.event);
        if lease.state != ClaimState::Done {
            let place = all.partition_point(|known| order(known) < order(lease));
            all.insert(place, lease.clone());
        }
        self.unfinished.take_if(|all| all.len() > UNFINISHED_AT_MOST);
    }
}
