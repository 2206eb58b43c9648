//! Ties each exported function to the command that carries it out.

use std::rc::Rc;

use crate::bindings::exports::evq::queue::tasks;
use crate::claim::Work;
use crate::error::Flow;
use crate::imports::Host;
use crate::list::Tail;
use crate::push::Load;
use crate::shelbi::TextLog;
use crate::status::Status;
use crate::store::{Recalling, Store};
use crate::task::{Context, Memory, Task};
use crate::wit::{
    ClaimState, Error, Report, Settings, Source, Step, claims, feeds, ledger, log, upkeep,
};

pub struct Component;

thread_local! {
    pub static MEMORY: Rc<Memory> = Rc::default();
    static STORE: Rc<dyn Store> = Rc::new(Recalling::new(Rc::new(Host)));
}

crate::bindings::export!(Component with_types_in crate::bindings);

impl tasks::Guest for Component {
    type Task = Task;
}

impl tasks::GuestTask for Task {
    fn step(&self, now_us: u64, reports: Vec<Report>) -> Step {
        Task::step(self, now_us, reports)
    }
}

/// Makes the task that runs a command on the store that the settings name.
pub fn start(
    settings: Settings,
    command: impl AsyncFnOnce(&Context) -> Flow<()> + 'static,
) -> tasks::Task {
    let store: Rc<dyn Store> = match settings.source {
        Source::Store => STORE.with(Rc::clone),
        Source::Folder => Rc::new(TextLog::new(Box::new(Host))),
    };
    tasks::Task::new(Task::new(store, MEMORY.with(Rc::clone), settings, command))
}

macro_rules! commands {
    ($($export:ident($($argument:ident: $type:ty),*) => $command:path;)*) => {$(
        fn $export(settings: Settings $(, $argument: $type)*) -> tasks::Task {
            start(settings, async move |cx| $command(cx $(, $argument)*).await)
        }
    )*};
}

impl log::Guest for Component {
    commands! {
        push(events: Vec<log::NewEvent>) => crate::push::push;
        list(request: log::ListRequest) => crate::list::list;
        watch(request: log::WatchRequest) => crate::cursor::watch;
        get_cursor(worker: String) => crate::cursor::get;
        set_cursor(worker: String, position: u64) => crate::cursor::set;
    }

    fn load(settings: Settings, defaults: log::NewEvent, atomic: bool) -> tasks::Task {
        start(settings, async move |cx| Load { atomic, ..Load::new(defaults) }.run(cx).await)
    }

    fn tail(settings: Settings, request: log::TailRequest) -> tasks::Task {
        start(settings, async move |cx| Tail::new(request).run(cx).await)
    }
}

impl ledger::Guest for Component {
    commands! {
        read_page(request: ledger::PageRequest) => crate::ledger::read_page;
        follow(request: ledger::FollowRequest) => crate::ledger::follow;
    }

    fn error_envelope(
        stamp: ledger::Stamp,
        now_us: u64,
        error: Error,
        usage: Option<ledger::UsageFault>,
    ) -> Vec<u8> {
        crate::ledger::ErrorEnvelope { stamp, error, usage, did_you_mean: None }.line(now_us)
    }
}

impl feeds::Guest for Component {
    commands! {
        follow(request: feeds::FollowRequest) => crate::feed::follow;
        take(feed: feeds::Feed, delivery: feeds::Delivery, timeout_ms: u64) => crate::feed::take;
        ack(id: String, project: Option<String>, consumer: Option<String>) => crate::feed::ack;
        drain(feed: feeds::Feed, cursor: Option<String>) => crate::feed::drain;
        peek(feed: feeds::Feed, cursor: Option<String>, max_batch: Option<u64>, timeout_ms: u64)
            => crate::feed::peek;
    }
}

impl claims::Guest for Component {
    commands! {
        claim(target: claims::Target, worker: String, terms: claims::Terms) => crate::claim::claim;
        check(target: claims::Target) => crate::claim::check;
        claim_next(seeker: claims::Seeker, wait_ms: u64) => crate::claim::claim_next;
        renew(target: claims::Target, token: u64, lease_ms: Option<u64>) => crate::claim::renew;
        done(target: claims::Target, token: u64) => crate::claim::done;
        fail(target: claims::Target, token: u64, error: Option<String>) => crate::claim::fail;
        release(target: claims::Target, authority: claims::Authority) => crate::claim::release;
        list_claims(group: Option<String>, state: Option<ClaimState>, worker: Option<String>)
            => crate::claim::list;
    }

    fn work(settings: Settings, request: claims::WorkRequest) -> tasks::Task {
        start(settings, async move |cx| Work::new(request).run(cx).await)
    }
}

impl upkeep::Guest for Component {
    commands! {
        prune(request: upkeep::PruneRequest) => crate::prune::prune;
        forget(consumer: upkeep::ConsumerName) => crate::forget::forget;
    }

    fn get_status(settings: Settings) -> tasks::Task {
        start(settings, async move |cx| Status::default().run(cx).await)
    }
}
