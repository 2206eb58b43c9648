//! What every store needs, also that of the ready component.

use std::ops::RangeInclusive;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::wit::{ClaimState, Failure, Hint, Page, Query, Scan, StoreError};

pub fn failure(message: impl Into<String>, remedy: &str) -> Failure {
    Failure { message: message.into(), remedy: remedy.into() }
}

pub fn failed(message: impl Into<String>, remedy: &str) -> StoreError {
    StoreError::Failed(failure(message, remedy))
}

/// The formats that this release reads and writes. They have the same tables: 2 only tells the first
/// release that the queue has lanes.
pub const FORMATS: RangeInclusive<i64> = 1..=2;

/// The error for a store in a format that this release does not know.
pub fn too_new(store: impl std::fmt::Display, format: impl std::fmt::Display) -> StoreError {
    failed(
        format!("{store} has format {format}, and this evq knows none above {}", FORMATS.end()),
        "upgrade evq; nothing was changed",
    )
}

pub fn wall_clock_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as u64)
}

const STATES: [(ClaimState, &str); 5] = [
    (ClaimState::Held, "held"),
    (ClaimState::Waiting, "waiting"),
    (ClaimState::Free, "free"),
    (ClaimState::Done, "done"),
    (ClaimState::Dead, "dead"),
];

pub fn state_name(state: ClaimState) -> &'static str {
    STATES.iter().find(|(known, _)| *known == state).map_or("", |(_, name)| name)
}

/// A state that someone wrote by hand reads as dead: it is shown, and never run or pruned.
pub fn state_named(name: &str) -> ClaimState {
    STATES.iter().find(|(_, known)| *known == name).map_or(ClaimState::Dead, |(state, _)| *state)
}

/// The component keeps its numbers below 2^63.
pub fn signed(number: u64) -> i64 {
    number.min(i64::MAX as u64) as i64
}

pub fn unsigned(number: i64) -> u64 {
    number.max(0) as u64
}

/// The result of a query that finds nothing.
pub fn empty_scan(query: &Query, end: u64, pruned: u64) -> Scan {
    let reached = if query.backward { query.after } else { query.through.min(end) };
    Scan { events: Page::empty(), reached, end, pruned, record_value: None }
}

/// Takes events in the order in which the query walks. If they fill it, the scan ends there.
pub fn fill_scan(scan: &mut Scan, query: &Query, events: Page) {
    if let Some(last) = events.last_id().filter(|_| is_filled(query, &events)) {
        scan.reached = if query.backward { last - 1 } else { last };
    }
    scan.events = match query.backward {
        true => events.rows().collect::<Vec<_>>().into_iter().rev().collect(),
        false => events,
    };
}

/// Forward to the end of the log, with no hint.
pub fn query_after(after: u64, max_events: u32, max_bytes: u32) -> Query {
    let hint = Hint { types: Vec::new(), type_prefixes: Vec::new(), project: None, job: None };
    let through = i64::MAX as u64;
    Query { after, through, backward: false, max_events, max_bytes, hint, record_key: None }
}

pub fn is_filled(query: &Query, events: &Page) -> bool {
    events.len() >= query.max_events as usize || events.text.len() >= query.max_bytes as usize
}
