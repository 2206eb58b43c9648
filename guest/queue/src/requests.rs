//! The request resources: each holds a command's options until it is started.

use std::cell::RefCell;

use crate::bindings::exports::evq::queue::tasks::Task;
use crate::cancel::Cancel;
use crate::claim::{ClaimNext, ListClaims, Rate, Settle, Work};
use crate::exports::{Component, MEMORY, start};
use crate::feed::{Follow, Take};
use crate::ledger::ErrorEnvelope;
use crate::list::Tail;
use crate::push::{EventOptions, Load, Push};
use crate::retry::Retry;
use crate::show::Show;
use crate::status::Status;
use crate::timer::{Timers, Zone};
use crate::wait::Wait;
use crate::wit::claims::{Seeker, WorkRequest};
use crate::wit::feeds::{Delivery, Feed, FollowRequest};
use crate::wit::ledger::{Stamp, UsageFault};
use crate::wit::log::{NewEvent, TailRequest};
use crate::wit::requests::{EventOptionsBorrow, PushedTimer, ResultFormat, Selection, Subject};
use crate::wit::{ClaimOutcome, ClaimState, Error, Filter, Settings, Start, requests};

impl requests::Guest for Component {
    type EventOptions = RefCell<EventOptions>;
    type Push = RefCell<Push>;
    type Timers = RefCell<Timers>;
    type Load = RefCell<Load>;
    type Tail = RefCell<Tail>;
    type ErrorEnvelope = RefCell<ErrorEnvelope>;
    type ClaimNext = RefCell<ClaimNext>;
    type Settle = RefCell<Settle>;
    type Work = RefCell<Work>;
    type Status = RefCell<Status>;
    type Take = RefCell<Take>;
    type Follow = RefCell<Follow>;
    type ListClaims = RefCell<ListClaims>;
    type Show = RefCell<Show>;
    type Wait = RefCell<Wait>;
    type Cancel = RefCell<Cancel>;
    type Retry = RefCell<Retry>;

    fn with_details() {
        MEMORY.with(|memory| memory.with_details.set(true));
    }
}

/// Defines `start`, which runs the request as it then stands.
macro_rules! start {
    () => {
        fn start(&self, settings: Settings) -> Task {
            let request = self.borrow().clone();
            start(settings, async move |cx| request.run(cx).await)
        }
    };
}

impl requests::GuestEventOptions for RefCell<EventOptions> {
    fn new() -> Self {
        RefCell::default()
    }

    fn lane(&self, name: String) {
        self.borrow_mut().lane = Some(name);
    }

    fn priority(&self, priority: u32) {
        self.borrow_mut().priority = Some(priority);
    }

    fn delay_ms(&self, ms: u64) {
        self.borrow_mut().delay_ms = Some(ms);
    }

    fn at(&self, time: String) {
        self.borrow_mut().at = Some(time);
    }

    fn every_ms(&self, ms: u64) {
        self.borrow_mut().every_ms = Some(ms);
    }

    fn cron(&self, line: String) {
        self.borrow_mut().cron = Some(line);
    }

    fn local_zone(&self, name: String, tzif: Option<Vec<u8>>) {
        self.borrow_mut().local_zone = Some(Zone { name, tzif: tzif.map(Into::into) });
    }

    fn zone(&self, name: String, tzif: Option<Vec<u8>>) {
        self.borrow_mut().zone = Some(Zone { name, tzif: tzif.map(Into::into) });
    }

    fn cause(&self, event: u64) {
        self.borrow_mut().cause = Some(event);
    }

    fn budget(&self, count: u32) {
        self.borrow_mut().budget = Some(count);
    }
}

fn copied(options: EventOptionsBorrow) -> EventOptions {
    options.get::<RefCell<EventOptions>>().borrow().clone()
}

impl requests::GuestPush for RefCell<Push> {
    fn new() -> Self {
        RefCell::default()
    }

    fn add(&self, events: Vec<NewEvent>, options: Option<EventOptionsBorrow>) {
        self.borrow_mut().events.push((events, options.map(copied).unwrap_or_default()));
    }

    fn timers(&self) -> Vec<PushedTimer> {
        self.borrow().timers.borrow().clone()
    }

    start!();
}

impl requests::GuestTimers for RefCell<Timers> {
    fn new() -> Self {
        RefCell::default()
    }

    fn fire(&self) {
        self.borrow_mut().fire = true;
    }

    fn remove(&self, number: u64) {
        self.borrow_mut().remove = Some(number);
    }

    start!();
}

impl requests::GuestLoad for RefCell<Load> {
    fn new(defaults: NewEvent) -> Self {
        RefCell::new(Load::new(defaults))
    }

    fn options(&self, options: EventOptionsBorrow) {
        self.borrow_mut().options = copied(options);
    }

    fn timers(&self) -> Vec<PushedTimer> {
        self.borrow().timers.borrow().clone()
    }

    fn atomic(&self) {
        self.borrow_mut().atomic = true;
    }

    fn whole(&self) {
        self.borrow_mut().whole = true;
    }

    fn type_from(&self, field: String) {
        self.borrow_mut().type_from = Some(field);
    }

    start!();
}

impl requests::GuestTail for RefCell<Tail> {
    fn new(request: TailRequest) -> Self {
        RefCell::new(Tail::new(request))
    }

    fn envelopes(&self) {
        self.borrow_mut().envelopes = true;
    }

    start!();
}

impl requests::GuestErrorEnvelope for RefCell<ErrorEnvelope> {
    fn new(stamp: Stamp, error: Error, usage: Option<UsageFault>) -> Self {
        RefCell::new(ErrorEnvelope { stamp, error, usage, did_you_mean: None })
    }

    fn did_you_mean(&self, flag: String) {
        self.borrow_mut().did_you_mean = Some(flag);
    }

    fn line(&self, now_us: u64) -> Vec<u8> {
        self.borrow().line(now_us)
    }
}

impl requests::GuestClaimNext for RefCell<ClaimNext> {
    fn new(seeker: Seeker) -> Self {
        RefCell::new(ClaimNext::new(seeker))
    }

    fn count(&self, count: u32) {
        self.borrow_mut().count = count;
    }

    fn rate(&self, count: u32, per_ms: u64) {
        self.borrow_mut().rate = Some(Rate { count, per_ms });
    }

    fn wait_ms(&self, ms: u64) {
        self.borrow_mut().wait_ms = ms;
    }

    fn peek(&self) {
        self.borrow_mut().peek = true;
    }

    start!();
}

impl requests::GuestSettle for RefCell<Settle> {
    fn new(action: requests::Action) -> Self {
        RefCell::new(Settle::new(action))
    }

    fn add(&self, tickets: Vec<requests::Ticket>) {
        self.borrow_mut().tickets.extend(tickets);
    }

    fn from_input(&self) {
        self.borrow_mut().from_input = true;
    }

    fn group(&self, group: String) {
        self.borrow_mut().group = Some(group);
    }

    fn default_error(&self, error: String) {
        self.borrow_mut().error = Some(error);
    }

    fn error_of(&self, index: u32, error: String) {
        self.borrow_mut().errors.insert(index, error);
    }

    fn default_result(&self, json: Vec<u8>) {
        self.borrow_mut().result = Some(json);
    }

    fn result_of(&self, index: u32, json: Vec<u8>) {
        self.borrow_mut().results.insert(index, json);
    }

    fn lease_ms(&self, ms: u64) {
        self.borrow_mut().lease_ms = Some(ms);
    }

    fn fatal(&self) {
        self.borrow_mut().fatal = true;
    }

    fn max_backoff_ms(&self, ms: u64) {
        self.borrow_mut().max_backoff_ms = Some(ms);
    }

    fn after_ms(&self, ms: u64) {
        self.borrow_mut().after_ms = Some(ms);
    }

    fn strict(&self) {
        self.borrow_mut().strict = true;
    }

    fn refused(&self) -> Vec<(u32, Error)> {
        self.borrow().refused.borrow().clone()
    }

    start!();
}

impl requests::GuestWork for RefCell<Work> {
    fn new(request: WorkRequest) -> Self {
        RefCell::new(Work::new(request))
    }

    fn rate(&self, count: u32, per_ms: u64) {
        self.borrow_mut().rate = Some(Rate { count, per_ms });
    }

    fn max_backoff_ms(&self, ms: u64) {
        self.borrow_mut().max_backoff_ms = Some(ms);
    }

    fn starting(&self) -> Option<ClaimOutcome> {
        self.borrow().starting.borrow().clone()
    }

    fn result_of(&self, token: u64, format: ResultFormat, bytes: Vec<u8>) {
        self.borrow().printed.borrow_mut().entry(token).or_default().result = Some((format, bytes));
    }

    fn output_of(&self, token: u64, bytes: Vec<u8>) {
        self.borrow().printed.borrow_mut().entry(token).or_default().output = Some(bytes);
    }

    start!();
}

impl requests::GuestStatus for RefCell<Status> {
    fn new() -> Self {
        RefCell::default()
    }

    fn count_at_most(&self, count: u32) {
        self.borrow_mut().count_at_most = Some(count);
    }

    fn max_age_ms(&self, ms: u64) {
        self.borrow_mut().max_age_ms = Some(ms);
    }

    fn check(&self) {
        self.borrow_mut().check = true;
    }

    start!();
}

impl requests::GuestTake for RefCell<Take> {
    fn new(feed: Feed, delivery: Delivery, timeout_ms: u64) -> Self {
        RefCell::new(Take { feed, delivery, timeout_ms, start: None })
    }

    fn begin_at(&self, start: Start) {
        self.borrow_mut().start = Some(start);
    }

    start!();
}

impl requests::GuestFollow for RefCell<Follow> {
    fn new(request: FollowRequest) -> Self {
        RefCell::new(Follow { request, start: None })
    }

    fn begin_at(&self, start: Start) {
        self.borrow_mut().start = Some(start);
    }

    start!();
}

impl requests::GuestListClaims for RefCell<ListClaims> {
    fn new(group: Option<String>, state: Option<ClaimState>, worker: Option<String>) -> Self {
        RefCell::new(ListClaims { group, state, worker, event: None })
    }

    fn event(&self, event: u64) {
        self.borrow_mut().event = Some(event);
    }

    start!();
}

impl requests::GuestShow for RefCell<Show> {
    fn new(subject: Subject) -> Self {
        RefCell::new(Show(subject))
    }

    start!();
}

impl requests::GuestWait for RefCell<Wait> {
    fn new(subjects: Vec<Subject>) -> Self {
        RefCell::new(Wait::new(subjects))
    }

    fn group(&self, group: String) {
        self.borrow_mut().group = Some(group);
    }

    fn tree(&self) {
        self.borrow_mut().tree = true;
    }

    fn timeout_ms(&self, ms: u64) {
        self.borrow_mut().timeout_ms = Some(ms);
    }

    start!();
}

impl requests::GuestCancel for RefCell<Cancel> {
    fn new(selection: Selection, filter: Filter) -> Self {
        RefCell::new(Cancel::new(selection, filter))
    }

    fn group(&self, group: String) {
        self.borrow_mut().group = Some(group);
    }

    fn tree(&self) {
        self.borrow_mut().tree = true;
    }

    fn reason(&self, text: String) {
        self.borrow_mut().reason = Some(text);
    }

    start!();
}

impl requests::GuestRetry for RefCell<Retry> {
    fn new(selection: Selection, filter: Filter) -> Self {
        RefCell::new(Retry { selection, filter, group: None })
    }

    fn group(&self, group: String) {
        self.borrow_mut().group = Some(group);
    }

    start!();
}
