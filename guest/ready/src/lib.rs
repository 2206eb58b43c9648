//! The ready component: the rules, a SQLite store and the loop between them, behind `wit/ready`.

mod convert;
mod driver;
mod store;

use evq_guest::cancel::Cancel;
use evq_guest::claim::{ClaimNext, Settle};
use evq_guest::push::Push;
use evq_guest::retry::Retry;
use evq_guest::show::Show;
use evq_guest::status::Status;
use evq_guest::wit::requests::{Action, Selection, Subject};
use evq_guest::wit::{Output, Value, feeds, log, upkeep};
use evq_guest::{feed, limits, list, page, prune, wit};

use driver::Driver;
use exports::evq::ready::queue::{
    self as api, Batch, Error, Event, Filter, Lease, NewEvent, Pushed, Search, Ticket,
};

wit_bindgen::generate!({ path: "../../wit/ready", world: "ready" });

/// A list is handed over whole, so it must fit in memory.
const LISTED_AT_MOST: u64 = 10_000;

struct Component;

export!(Component);

impl api::Guest for Component {
    type Queue = Driver;
}

impl Driver {
    fn settle(&self, ticket: Ticket, mut settle: Settle) -> Result<(), Error> {
        settle.tickets.push(ticket.into());
        settle.strict = true;
        self.values(async |cx| settle.run(cx).await).map(drop)
    }
}

impl api::GuestQueue for Driver {
    fn open(path: Option<String>) -> Result<api::Queue, Error> {
        if path.as_deref() == Some("") {
            return Err(Error {
                kind: api::ErrorKind::Invalid,
                message: "the path is empty".into(),
                remedy: "name a file, or give no path for a queue in memory".into(),
            });
        }
        let driver = Driver::new(path);
        // The first write makes the tables, and meets whatever is wrong with the file.
        driver.run(Output::Typed, async |cx| {
            cx.transact(evq_guest::task::Access::Create, |txn| Ok(txn.store.raise_format(1)?)).await
        })?;
        Ok(api::Queue::new(driver))
    }

    fn push(&self, events: Vec<NewEvent>) -> Result<Vec<Pushed>, Error> {
        let push = Push {
            events: events.into_iter().map(convert::new_event).collect(),
            ..Push::default()
        };
        let pushed = self
            .values(async |cx| push.run(cx).await)?
            .into_iter()
            .flat_map(|value| if let Value::Pushed(all) = value { all } else { Vec::new() });
        Ok(pushed.map(Pushed::from).collect())
    }

    fn list_events(&self, filter: Filter, after: u64, limit: u32) -> Result<Vec<Event>, Error> {
        let values = self.values(async move |cx| {
            let limit = Some(limits::within("the limit", limit.into(), 1, LISTED_AT_MOST)?);
            let request =
                log::ListRequest { filter: filter.into(), after, limit, last: None, wait_ms: 0 };
            list::list(cx, request).await
        })?;
        Ok(values.iter().flat_map(convert::events_in).collect())
    }

    fn claim(&self, search: Search, count: u32) -> Result<Vec<Lease>, Error> {
        let wait_ms = search.wait_ms.unwrap_or(0);
        let mut claim = ClaimNext::new(search.into());
        claim.count = count;
        claim.wait_ms = wait_ms;
        Ok(match &self.values(async |cx| claim.run(cx).await)?[..] {
            [events, Value::Claims(claims)] => {
                convert::events_in(events).into_iter().zip(claims).map(convert::lease).collect()
            }
            _ => Vec::new(),
        })
    }

    fn done(&self, ticket: Ticket, outcome: Option<String>) -> Result<(), Error> {
        let mut settle = Settle::new(Action::Done);
        settle.result = outcome.map(String::into_bytes);
        self.settle(ticket, settle)
    }

    fn fail(&self, ticket: Ticket, cause: String) -> Result<(), Error> {
        let mut settle = Settle::new(Action::Fail);
        settle.error = Some(cause);
        self.settle(ticket, settle)
    }

    fn renew(&self, ticket: Ticket, lease_ms: Option<u64>) -> Result<(), Error> {
        let mut settle = Settle::new(Action::Renew);
        settle.lease_ms = lease_ms;
        self.settle(ticket, settle)
    }

    fn release(&self, ticket: Ticket) -> Result<(), Error> {
        self.settle(ticket, Settle::new(Action::Release))
    }

    fn retry(&self, events: Vec<u64>) -> Result<(), Error> {
        let retry = Retry {
            selection: Selection::Events(events),
            filter: convert::no_filter(),
            group: None,
        };
        self.line(async |cx| retry.run(cx).await).map(drop)
    }

    fn cancel(&self, events: Vec<u64>) -> Result<(), Error> {
        let cancel = Cancel::new(Selection::Events(events), convert::no_filter());
        self.line(async |cx| cancel.run(cx).await).map(drop)
    }

    fn take(&self, consumer: String, filter: Filter, count: u32) -> Result<Option<Batch>, Error> {
        let feed = feeds::Feed { filter: filter.into(), consumer: Some(consumer), force: false };
        let delivery = feeds::Delivery { max_batch: Some(count.into()), ack_command: Vec::new() };
        Ok(match self.values(async |cx| feed::take(cx, feed, delivery, 0).await)?.pop() {
            Some(Value::Batch(batch)) => convert::batch(batch),
            _ => None,
        })
    }

    fn ack(&self, delivery_id: String) -> Result<(), Error> {
        self.values(async |cx| feed::ack(cx, delivery_id, None, None).await).map(drop)
    }

    fn show(&self, event: u64) -> Result<String, Error> {
        self.line(async move |cx| Show(Subject::Event(event)).run(cx).await)
    }

    fn status(&self) -> Result<String, Error> {
        self.line(async |cx| Status::default().run(cx).await)
    }

    fn prune(&self, keep: u64) -> Result<u64, Error> {
        let keep = upkeep::Retention::Last(keep);
        let request = upkeep::PruneRequest { keep, dry_run: false, force: false, vacuum: false };
        Ok(match self.values(async move |cx| prune::prune(cx, request).await)?.pop() {
            Some(Value::Pruned(pruned)) => pruned.events,
            _ => 0,
        })
    }

    fn warnings(&self) -> Vec<String> {
        self.take_warnings()
    }
}
