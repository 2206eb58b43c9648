//! Between the types of `evq:ready` and those of the rules.

use evq_guest::push::EventOptions;
use evq_guest::wit::{self, Value, claims, log, requests};

use crate::api::{Batch, Error, ErrorKind, Event, Filter, Lease, NewEvent, Pushed, Search, Ticket};

pub fn new_event(event: NewEvent) -> (Vec<log::NewEvent>, EventOptions) {
    let NewEvent { event_type, worker, payload, project, key, lane, priority, delay_ms, cause } =
        event;
    let event = log::NewEvent {
        event_type: Some(event_type),
        worker: Some(worker),
        payload: Some(payload.into_bytes()),
        project,
        job: None,
        key,
    };
    let priority = priority.map(u32::from);
    (vec![event], EventOptions { lane, priority, delay_ms, cause, ..EventOptions::default() })
}

impl From<wit::Pushed> for Pushed {
    fn from(wit::Pushed { id, duplicate }: wit::Pushed) -> Self {
        Pushed { id: (id != 0).then_some(id), duplicate }
    }
}

pub fn no_filter() -> wit::Filter {
    Filter { types: Vec::new(), conditions: Vec::new(), project: None }.into()
}

impl From<Filter> for wit::Filter {
    fn from(Filter { types, conditions, project }: Filter) -> Self {
        let condition = |config| wit::Plugin { name: "evq:where".into(), config };
        wit::Filter {
            types,
            omit_workers: Vec::new(),
            from_workers: Vec::new(),
            job: None,
            project,
            plugins: conditions.into_iter().map(condition).collect(),
            skip_plugin_errors: false,
        }
    }
}

impl From<Search> for claims::Seeker {
    fn from(search: Search) -> Self {
        let Search { worker, group, filter, lease_ms, max_attempts, backoff_ms, .. } = search;
        let terms = claims::Terms { lease_ms, max_attempts, backoff_ms };
        claims::Seeker { worker, group, filter: filter.into(), start: None, terms }
    }
}

impl From<Ticket> for requests::Ticket {
    fn from(Ticket { group, event, token }: Ticket) -> Self {
        requests::Ticket { target: claims::Target { group: Some(group), event }, token }
    }
}

fn events_of(page: &wit::Page) -> Vec<Event> {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let events = page.rows().map(|row| Event {
        id: row.id,
        time_ms: (row.seconds.max(0) as u64)
            .saturating_mul(1000)
            .saturating_add(u64::from(row.nanos / 1_000_000)),
        event_type: text(row.event_type),
        worker: text(row.worker),
        project: text(row.project_name()),
        payload: text(row.payload),
    });
    events.collect()
}

pub fn events_in(value: &Value) -> Vec<Event> {
    if let Value::Events(page) = value { events_of(page) } else { Vec::new() }
}

pub fn lease((event, claim): (Event, &wit::Claim)) -> Lease {
    let token = claim.token.expect("a new lease has a token");
    let ticket = Ticket { group: claim.group.clone(), event: claim.event, token };
    let expires_at_ms = claim.due_at_ms.expect("a new lease has an end");
    Lease { event, ticket, attempt: claim.attempt, expires_at_ms }
}

/// None if there was nothing to deliver.
pub fn batch(batch: wit::Batch) -> Option<Batch> {
    Some(Batch {
        delivery_id: batch.delivery_id?,
        attempt: batch.attempt,
        events: events_of(&batch.events),
    })
}

impl From<wit::Error> for Error {
    fn from(wit::Error { kind, message, mut remedy, .. }: wit::Error) -> Self {
        let kind = match kind {
            wit::ErrorKind::Invalid => ErrorKind::Invalid,
            wit::ErrorKind::Refused => ErrorKind::Refused,
            wit::ErrorKind::Storage | wit::ErrorKind::Filter => ErrorKind::Storage,
            wit::ErrorKind::Conflict => ErrorKind::Conflict,
            wit::ErrorKind::Busy => {
                remedy = "stop the other programs that have the file open; if one was killed, run \
                          `evq status` on the file once"
                    .into();
                ErrorKind::Busy
            }
        };
        Error { kind, message, remedy }
    }
}
