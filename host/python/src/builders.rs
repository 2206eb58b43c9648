//! Makes the library's builders of keyword arguments. `evq/options.py` describes those.

use std::path::PathBuf;

use evq::{
    Claims, Feed, Filter, Forget, Ledger, List, Load, NewEvent, Next, Prune, Selection, Tail, Wait,
    Watch, Work,
};
use pyo3::prelude::*;

use crate::arguments::{Arguments, Moment, Place, Span};
use crate::results::STATES;

/// Gives each argument to the builder's method of the same name. A type in parentheses, such as
/// `Span`, wraps what the method takes.
macro_rules! apply {
    ($given:ident, $builder:expr, { $($name:ident $(($wrapper:ident))? $(: $type:ty)?),* $(,)? }) => {{
        let builder = $builder;
        $(let builder = $given.set(
            builder,
            stringify!($name),
            $(|it, value: $type| it.$name(value))?
            $(|it, $wrapper(value)| it.$name(value))?
        )?;)*
        builder
    }};
}

pub fn filter(given: &Arguments) -> PyResult<Filter> {
    let mut filter = apply!(given, Filter::new(), { job: u64, project: String });
    filter = given.set_any(filter, "type", Filter::event_type)?;
    filter = given.set_each(filter, "omit_worker", Filter::omit_worker)?;
    filter = given.set_any(filter, "from_worker", Filter::only_worker)?;
    filter = given.set_each(filter, "where", Filter::condition)?;
    for (file, config) in given.get::<Vec<(PathBuf, String)>>("plugins")?.unwrap_or_default() {
        filter = filter.plugin(file, config);
    }
    given.switch(filter, "skip_plugin_errors", Filter::skip_plugin_errors)
}

pub fn new_event(given: &Arguments) -> PyResult<NewEvent> {
    let event = NewEvent::new(given.need::<String>("type")?, given.need::<String>("worker")?);
    Ok(apply!(given, event, {
        payload: String, project: String, job: u64, key: String, lane: String, priority: u8,
        delay(Span), at(Moment), every(Span), cron: String, time_zone: String,
        cause: u64, budget: u32,
    }))
}

pub fn load(given: &Arguments) -> PyResult<Load> {
    let load = apply!(given, Load::new(), {
        worker: String, project: String, job: u64, lane: String, priority: u8, delay(Span),
        at(Moment), time_zone: String, cause: u64, budget: u32, type_from: String,
    });
    let load = given.set(load, "type", |it, name: String| it.event_type(name))?;
    given.switch(given.switch(load, "atomic", Load::atomic)?, "whole", Load::whole)
}

pub fn list(given: &Arguments) -> PyResult<List> {
    let list = List::new().filter(filter(given)?);
    Ok(apply!(given, list, { since: u64, limit: u64, tail: u64, wait(Span) }))
}

pub fn tail(given: &Arguments) -> PyResult<Tail> {
    let tail = apply!(given, Tail::new().filter(filter(given)?), { last: u64, within(Span) });
    given.switch(tail, "follow", Tail::follow)
}

pub fn ledger(given: &Arguments) -> PyResult<Ledger> {
    Ok(apply!(given, Ledger::new().filter(filter(given)?), { since: u64, limit: u64, wait(Span) }))
}

pub fn watch(given: &Arguments) -> PyResult<Watch> {
    let watch = Watch::new().filter(filter(given)?);
    Ok(apply!(given, watch, { start(Place), max_events: u64, idle_timeout(Span) }))
}

pub fn feed(given: &Arguments) -> PyResult<Feed> {
    let feed = apply!(given, Feed::new().filter(filter(given)?), {
        consumer: String, start(Place), max_batch: u64, visibility_timeout(Span), max_lifetime(Span),
    });
    given.switch(feed, "force", Feed::force)
}

pub fn terms(given: &Arguments) -> PyResult<Next> {
    Ok(apply!(given, Next::new(), { group: String, lease(Span), max_attempts: u32, backoff(Span) }))
}

pub fn next(given: &Arguments) -> PyResult<Next> {
    let next = apply!(given, terms(given)?.filter(filter(given)?), { start(Place) });
    given.set(next, "rate", |it, (count, Span(period))| it.rate(count, period))
}

pub fn work(given: &Arguments) -> PyResult<Work> {
    Ok(apply!(given, Work::new().next(next(given)?), {
        jobs: u32, timeout(Span), max_backoff(Span), max_events: u64, idle_timeout(Span),
    }))
}

pub fn claims(given: &Arguments) -> PyResult<Claims> {
    let claims = apply!(given, Claims::new(), { group: String, event: u64, worker: String });
    let name = given.choice("state", &STATES.map(|(_, name)| name))?;
    let state = STATES.into_iter().find(|(_, known)| Some(*known) == name);
    Ok(state.into_iter().fold(claims, |claims, (state, _)| claims.state(state)))
}

pub fn selection(given: &Arguments) -> PyResult<Selection> {
    let events: Vec<u64> = given.need("events")?;
    let selection = match (events.is_empty(), given.need("dead")?) {
        (false, false) => Selection::events(events),
        (true, true) => Selection::dead(),
        _ => return Err(given.invalid("give either the ids of events or dead=True")),
    };
    Ok(apply!(given, selection.filter(filter(given)?), { group: String }))
}

pub fn wait(given: &Arguments) -> PyResult<Wait> {
    let events: Vec<u64> = given.need("events")?;
    let wait = match (events.is_empty(), given.get("timer")?) {
        (false, None) => Wait::events(events),
        (true, Some(timer)) => Wait::timer(timer),
        _ => return Err(given.invalid("give either the ids of events or a timer")),
    };
    given.switch(apply!(given, wait, { group: String, timeout(Span) }), "tree", Wait::tree)
}

pub fn prune(given: &Arguments) -> PyResult<Prune> {
    let mut prune = match (given.get("older_than")?, given.get("keep")?) {
        (Some(Span(age)), None) => Prune::older_than(age),
        (None, Some(count)) => Prune::keep(count),
        _ => return Err(given.invalid("give either older_than or keep")),
    };
    prune = given.switch(prune, "dry_run", Prune::dry_run)?;
    prune = given.switch(prune, "force", Prune::force)?;
    given.switch(prune, "vacuum", Prune::vacuum)
}

pub fn forget(given: &Arguments) -> PyResult<Forget> {
    Ok(match given.command {
        "forget_worker" => Forget::worker(given.need::<String>("worker")?),
        "forget_group" => Forget::group(given.need::<String>("group")?),
        "forget_filter" => Forget::group_filter(given.need::<String>("group")?, filter(given)?),
        _ => {
            let consumer = given.get::<String>("consumer")?;
            Forget::feed(given.need::<String>("project")?, consumer.as_deref())
        }
    })
}
