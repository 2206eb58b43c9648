//! The calls that return one result, by the names of the package's methods.

use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use evq::{Cancel, Failure, Queue, Ticket};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{Arguments, Span};
use crate::{builders, interrupt, work};

type Returned<'py> = PyResult<Bound<'py, PyAny>>;

/// A group, an event and a token.
type OwnedTicket = (String, u64, u64);

fn ticket((group, event, token): &OwnedTicket) -> Ticket<'_> {
    Ticket::new(group, *event, *token)
}

fn span(given: &Arguments, name: &str) -> PyResult<Option<Duration>> {
    Ok(given.get(name)?.map(|Span(time)| time))
}

pub fn run<'py>(queue: &mut Queue, given: &Arguments<'_, 'py>) -> Returned<'py> {
    match given.command {
        "push" | "push_all" | "load" => push(queue, given),
        "claim" | "claim_next" | "claim_batch" | "work" => claim(queue, given),
        "done" | "fail" | "renew" | "release" => settle(queue, given),
        "done_all" | "fail_all" | "renew_all" | "release_all" => settle_all(queue, given),
        "check_claim" | "release_claim" | "force_release" => act_on_claim(queue, given),
        "ledger" | "cursor" | "set_cursor" | "take" | "peek" | "ack" => read(queue, given),
        "show" | "show_timer" | "wait" | "cancel" | "retry" => outcome(queue, given),
        _ => upkeep(queue, given),
    }
}

/// A Python function that returns at most so many bytes.
struct Reader(Py<PyAny>);

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = interrupt::with_gil(|py| {
            let bytes = self.0.bind(py).call1((buffer.len(),))?;
            Ok(bytes.extract::<&[u8]>()?.read(buffer)?)
        });
        read.map_err(|exception| {
            interrupt::raise_later(exception);
            io::Error::other("the file raised an exception")
        })
    }
}

fn push<'py>(queue: &mut Queue, given: &Arguments<'_, 'py>) -> Returned<'py> {
    match given.command {
        "push" => {
            let event = builders::new_event(given)?;
            given.run(|| queue.push(event))
        }
        "push_all" => {
            let mut events = Vec::new();
            for fields in given.need::<Vec<Bound<PyDict>>>("events")? {
                let fields = Arguments::new(given.command, fields);
                events.push(builders::new_event(&fields)?);
                fields.check_all_read()?;
            }
            given.run(|| queue.push_all(events))
        }
        _ => {
            let reader = Reader(given.need("read")?);
            let load = builders::load(given)?;
            given.run(|| queue.load(reader, &load))
        }
    }
}

fn claim<'py>(queue: &mut Queue, given: &Arguments<'_, 'py>) -> Returned<'py> {
    let worker: String = given.need("worker")?;
    if given.command == "work" {
        let handler = given.need("handler")?;
        let work = builders::work(given)?;
        return given.run(|| queue.work(&worker, &work, |attempt| work::handle(&handler, attempt)));
    }
    if given.command == "claim" {
        let event = given.need("event")?;
        let terms = builders::terms(given)?;
        return given.run(|| queue.claim_event(&worker, event, &terms));
    }
    let next = given.set(builders::next(given)?, "wait", |it, Span(time)| it.wait(time))?;
    if given.command == "claim_next" {
        return given.run(|| queue.claim_next(&worker, &next));
    }
    let count = given.need("count")?;
    given.run(|| queue.claim_batch(&worker, &next, count))
}

fn settle<'py>(queue: &mut Queue, given: &Arguments<'_, 'py>) -> Returned<'py> {
    let owned = given.need("ticket")?;
    let ticket = ticket(&owned);
    match given.command {
        "done" => match given.get::<String>("result")? {
            Some(result) => given.run(|| queue.done_with(ticket, result)),
            None => given.run(|| queue.done(ticket)),
        },
        "fail" => {
            let mut failure = Failure::new(&given.need::<String>("error")?);
            failure = given.switch(failure, "fatal", Failure::fatal)?;
            failure = given.set(failure, "max_backoff", |it, Span(time)| it.max_backoff(time))?;
            given.run(|| queue.fail_with(ticket, failure))
        }
        "renew" => {
            let time = span(given, "lease")?;
            given.run(|| queue.renew(ticket, time))
        }
        _ => match span(given, "after")? {
            Some(time) => given.run(|| queue.release_after(ticket, time)),
            None => given.run(|| queue.release(ticket)),
        },
    }
}

fn settle_all<'py>(queue: &mut Queue, given: &Arguments<'_, 'py>) -> Returned<'py> {
    let owned: Vec<OwnedTicket> = given.need("tickets")?;
    let tickets = owned.iter().map(ticket);
    match given.command {
        "done_all" => match given.get::<Vec<String>>("results")? {
            Some(results) if results.len() != owned.len() => {
                Err(given.invalid("there must be one result for each lease"))
            }
            Some(results) => given.run(|| queue.done_all_with(tickets.zip(results))),
            None => given.run(|| queue.done_all(tickets)),
        },
        "fail_all" => {
            let error: String = given.need("error")?;
            given.run(|| queue.fail_all(tickets, &error))
        }
        "renew_all" => {
            let time = span(given, "lease")?;
            given.run(|| queue.renew_all(tickets, time))
        }
        _ => given.run(|| queue.release_all(tickets)),
    }
}

fn act_on_claim<'py>(queue: &mut Queue, given: &Arguments<'_, 'py>) -> Returned<'py> {
    let event = given.need("event")?;
    let group: String = given.need("group")?;
    match given.command {
        "check_claim" => given.run(|| queue.check_claim_in(&group, event)),
        "force_release" => given.run(|| queue.force_release(&group, event)),
        _ => {
            let worker: String = given.need("worker")?;
            given.run(|| queue.release_claim(&group, event, &worker))
        }
    }
}

fn read<'py>(queue: &mut Queue, given: &Arguments<'_, 'py>) -> Returned<'py> {
    match given.command {
        "ledger" => {
            let ledger = builders::ledger(given)?;
            given.run(|| queue.ledger(&ledger))
        }
        "cursor" => {
            let worker: String = given.need("worker")?;
            given.run(|| queue.cursor(&worker))
        }
        "set_cursor" => {
            let worker: String = given.need("worker")?;
            let position = given.need("position")?;
            given.run(|| queue.set_cursor(&worker, position))
        }
        "ack" => {
            let delivery_id: String = given.need("delivery_id")?;
            given.run(|| queue.ack(&delivery_id))
        }
        command => {
            let feed = builders::feed(given)?;
            let wait = span(given, "wait")?.unwrap_or_default();
            if command == "take" {
                return given.run(|| queue.take(&feed, wait));
            }
            let since = given.need("since")?;
            given.run(|| queue.peek(&feed, since, wait))
        }
    }
}

fn outcome<'py>(queue: &mut Queue, given: &Arguments<'_, 'py>) -> Returned<'py> {
    match given.command {
        "show" => {
            let event = given.need("event")?;
            given.run(|| queue.show(event))
        }
        "show_timer" => {
            let timer = given.need("timer")?;
            given.run(|| queue.show_timer(timer))
        }
        "wait" => {
            let wait = builders::wait(given)?;
            given.run(|| queue.wait(&wait))
        }
        "cancel" => {
            let mut cancel = Cancel::new(builders::selection(given)?);
            cancel = given.switch(cancel, "tree", Cancel::tree)?;
            cancel = given.set(cancel, "reason", |it, text: String| it.reason(text))?;
            given.run(|| queue.cancel(&cancel))
        }
        _ => {
            let selection = builders::selection(given)?;
            given.run(|| queue.retry(&selection))
        }
    }
}

fn upkeep<'py>(queue: &mut Queue, given: &Arguments<'_, 'py>) -> Returned<'py> {
    match given.command {
        "init" => given.run(|| queue.init()),
        "status" => given.run(|| queue.status()),
        "fire_timers" => given.run(|| queue.fire_timers()),
        "remove_timer" => {
            let timer = given.need("timer")?;
            given.run(|| queue.remove_timer(timer))
        }
        "check" => {
            let Span(max_age) = given.need("max_age")?;
            given.run(|| queue.check(max_age))
        }
        "prune" => {
            let prune = builders::prune(given)?;
            given.run(|| queue.prune(&prune))
        }
        "copy_to" => {
            let location: PathBuf = given.need("location")?;
            given.run(|| queue.copy_to(location))
        }
        "forget_worker" | "forget_feed" | "forget_group" | "forget_filter" => {
            let forget = builders::forget(given)?;
            given.run(|| queue.forget(&forget))
        }
        unknown => Err(given.invalid(&format!("there is no command {unknown}"))),
    }
}
