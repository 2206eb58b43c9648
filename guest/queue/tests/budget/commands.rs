//! The commands whose cost is measured.

use std::rc::Rc;

use evq_guest::claim::{self, ClaimNext, Rate, Settle, Work};
use evq_guest::push::{EventOptions, Push};
use evq_guest::status::Status;
use evq_guest::timer::Timers;
use evq_guest::wit::claims::{Authority, Seeker, Target, Terms, WorkRequest};
use evq_guest::wit::feeds::{Delivery, Feed};
use evq_guest::wit::log::{ListRequest, NewEvent, WatchRequest};
use evq_guest::wit::requests::{Action, Ticket};
use evq_guest::wit::upkeep::{ConsumerName, PruneRequest, Retention};
use evq_guest::wit::{Claim, ClaimState, Filter, Start, StopRule};
use evq_guest::{cursor, feed, forget, list, prune};

use crate::host::{Bill, Process};
use crate::meter::Meter;

pub fn of_type(event_type: &str) -> Filter {
    Filter { types: vec![event_type.into()], ..Filter::default() }
}

fn seeker(filter: Filter) -> Seeker {
    let terms = Terms { lease_ms: None, max_attempts: None, backoff_ms: None };
    Seeker { worker: "cy".into(), group: None, filter, start: Some(Start::Beginning), terms }
}

pub fn claim_next(queue: &Rc<Meter>, filter: Filter, count: u32) -> Bill {
    let mut request = ClaimNext::new(seeker(filter));
    request.count = count;
    Process::new(queue, async |cx| request.run(cx).await).run()
}

/// Claims events of the type `wanted`.
pub fn claim_at(queue: &Rc<Meter>, rate: Option<Rate>, count: u32) -> Bill {
    let mut request = ClaimNext::new(seeker(of_type("wanted")));
    request.count = count;
    request.rate = rate;
    Process::new(queue, async |cx| request.run(cx).await).run()
}

pub fn claim(queue: &Rc<Meter>, event: u64) -> Bill {
    let terms = Terms { lease_ms: Some(60_000), max_attempts: None, backoff_ms: None };
    let target = Target { group: None, event };
    Process::new(queue, async move |cx| claim::claim(cx, target, "cy".into(), terms).await).run()
}

pub fn settle(queue: &Rc<Meter>, action: Action, claims: &[Claim]) -> Bill {
    let ticket = |claim: &Claim| Ticket {
        target: Target { group: None, event: claim.event },
        token: claim.token.expect("a lease has a token"),
    };
    let mut request = Settle::new(action);
    request.tickets = claims.iter().map(ticket).collect();
    Process::new(queue, async |cx| request.run(cx).await).run()
}

pub fn work(queue: &Rc<Meter>, filter: Filter, jobs: u32, max_events: Option<u64>) -> Process {
    let stop = StopRule { max_events, idle_timeout_ms: None };
    let request = Work::new(WorkRequest { seeker: seeker(filter), jobs, timeout_ms: None, stop });
    Process::new(queue, async |cx| request.run(cx).await)
}

/// Runs so many events of the type `wanted`.
pub fn work_at(queue: &Rc<Meter>, rate: Option<Rate>, jobs: u32, max_events: u64) -> Bill {
    let seeker = seeker(of_type("wanted"));
    let stop = StopRule { max_events: Some(max_events), idle_timeout_ms: None };
    let mut request = Work::new(WorkRequest { seeker, jobs, timeout_ms: None, stop });
    request.rate = rate;
    Process::new(queue, async |cx| request.run(cx).await).run()
}

pub fn release_by_force(queue: &Rc<Meter>, event: u64) -> Bill {
    let target = Target { group: None, event };
    Process::new(queue, async |cx| claim::release(cx, target, Authority::Force).await).run()
}

pub fn list_claims(queue: &Rc<Meter>, state: Option<ClaimState>) -> Bill {
    Process::new(queue, async move |cx| claim::list(cx, None, state, None).await).run()
}

pub fn status(queue: &Rc<Meter>, count_at_most: Option<u32>) -> Bill {
    let request = Status { count_at_most, ..Status::default() };
    Process::new(queue, async |cx| request.run(cx).await).run()
}

pub fn prune(queue: &Rc<Meter>, keep_last: u64, force: bool) -> Bill {
    let keep = if keep_last == 0 { Retention::WithinMs(0) } else { Retention::Last(keep_last) };
    let request = PruneRequest { keep, force, dry_run: false, vacuum: false };
    Process::new(queue, async move |cx| prune::prune(cx, request).await).run()
}

pub fn forget(queue: &Rc<Meter>, consumer: ConsumerName) -> Bill {
    Process::new(queue, async |cx| forget::forget(cx, consumer).await).run()
}

/// Pushes so many events, each with the options for its number. Timers get keys.
pub fn push(
    queue: &Rc<Meter>,
    event_type: &str,
    count: u64,
    options: impl Fn(u64) -> EventOptions,
) {
    let events = (0..count).map(|number| {
        let options = options(number);
        let event = NewEvent {
            event_type: Some(event_type.into()),
            worker: Some("ann".into()),
            payload: None,
            project: None,
            job: None,
            key: options.delay_ms.or(options.every_ms).map(|_| format!("key-{number}")),
        };
        (vec![event], options)
    });
    let request = Push { events: events.collect(), ..Push::default() };
    Process::new(queue, async |cx| request.run(cx).await).run();
}

pub fn timers(queue: &Rc<Meter>, fire: bool) -> Bill {
    Process::new(queue, async move |cx| Timers { fire, remove: None }.run(cx).await).run()
}

pub fn list(queue: &Rc<Meter>, limit: u64) -> Bill {
    let filter = Filter::default();
    let request = ListRequest { filter, after: 0, limit: Some(limit), last: None, wait_ms: 0 };
    Process::new(queue, async |cx| list::list(cx, request).await).run()
}

pub fn watch(queue: &Rc<Meter>, max_events: u64) -> Bill {
    watcher(queue, max_events).run()
}

pub fn watcher(queue: &Rc<Meter>, max_events: u64) -> Process {
    let request = WatchRequest {
        worker: "dee".into(),
        filter: Filter::default(),
        start: Start::Beginning,
        stop: StopRule { max_events: Some(max_events), idle_timeout_ms: None },
    };
    Process::new(queue, async |cx| cursor::watch(cx, request).await)
}

pub fn take(queue: &Rc<Meter>, max_batch: u64) -> Bill {
    let filter = Filter { project: Some("default".into()), ..Filter::default() };
    let feed = Feed { filter, consumer: None, force: false };
    let delivery = Delivery { max_batch: Some(max_batch), ack_command: Vec::new() };
    Process::new(queue, async |cx| feed::take(cx, feed, delivery, 0).await).run()
}
