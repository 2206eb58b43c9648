//! Turns the library's results into instances of the package's dataclasses.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use evq::{
    Acked, Batch, Budget, Cancelled, Claim, ClaimState, Consumer, ConsumerKind, Copied, Event,
    EventPage, Finished, HeldLease, Holder, InGroup, Lease, Loaded, Outcome, PastAttempt, Problem,
    Pruned, Pushed, Repeat, Status, Story, Timer, Why,
};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PyTuple};

use crate::error;

pub const STATES: [(ClaimState, &str); 5] = [
    (ClaimState::Held, "held"),
    (ClaimState::Waiting, "waiting"),
    (ClaimState::Free, "free"),
    (ClaimState::Done, "done"),
    (ClaimState::Dead, "dead"),
];

pub trait ToPython {
    fn to_python(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>>;
}

/// Implements `ToPython` by an expression of the value and of `py`.
macro_rules! convert {
    ($($type:ty),+ => |$value:pat_param, $py:ident| $body:expr) => {
        $(impl ToPython for $type {
            fn to_python(self, $py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
                let $value = self;
                $body
            }
        })+
    };
}

convert!(bool, u8, u32, u64, f64, String, &str, Duration, SystemTime => |it, py| it.into_bound_py_any(py));
convert!(() => |(), py| Ok(py.None().into_bound(py)));
convert!(ClaimState => |state, py| {
    STATES.iter().find(|(known, _)| *known == state).map(|(_, name)| *name).to_python(py)
});
convert!(ConsumerKind => |kind, py| match kind {
    ConsumerKind::Worker => "worker".to_python(py),
    ConsumerKind::Feed => "feed".to_python(py),
    _ => "group".to_python(py),
});
// A ticket of a batch that did not work gives its exception, which is not raised.
convert!(evq::Result<Claim> => |result, py| match result {
    Ok(claim) => claim.to_python(py),
    Err(error) => Ok(error::from_library(py, &error).into_value(py).into_bound(py).into_any()),
});

impl<T: ToPython> ToPython for Option<T> {
    fn to_python(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        self.map_or_else(|| ().to_python(py), |value| value.to_python(py))
    }
}

impl<T: ToPython> ToPython for Vec<T> {
    fn to_python(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        let items = self.into_iter().map(|item| item.to_python(py));
        Ok(PyList::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any())
    }
}

/// Finds a dataclass, which must have these fields in this order, as they are given by position.
fn class(py: Python, module: &str, name: &str, fields: &[&str]) -> PyResult<Py<PyAny>> {
    let class = py.import(module)?.getattr(name)?;
    if class.getattr("__match_args__")?.extract::<Vec<String>>()? != fields {
        let message = format!("{module}.{name} does not have the fields {fields:?}");
        return Err(error::exception(py, "StorageError", &message, "this is a bug in evq"));
    }
    Ok(class.unbind())
}

/// For each struct, the fields of the dataclass of the same name. Each is the struct's field, unless
/// an expression follows.
macro_rules! dataclasses {
    ($module:literal: $($type:ident($it:ident) { $($field:ident $(= $value:expr)?),* $(,)? })*) => {
        $(convert!($type => |$it, py| {
            static CLASS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
            let find = || class(py, $module, stringify!($type), &[$(stringify!($field).trim_start_matches("r#")),*]);
            let values = [$(dataclasses!(@value $it.$field $(= $value)?).to_python(py)?),*];
            CLASS.get_or_try_init(py, find)?.bind(py).call1(PyTuple::new(py, values)?)
        });)*
    };
    (@value $it:ident.$field:ident) => { $it.$field };
    (@value $it:ident.$field:ident = $value:expr) => { $value };
}

dataclasses! { "evq._results":
    Event(it) {
        id, r#type = it.event_type, worker, payload_json = it.payload,
        timestamp = it.time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64(),
        project, job, lane, priority, cause,
    }
    Pushed(it) { id = (it.id != 0).then_some(it.id), duplicate, timer, due }
    Lease(it) { event, group, token, attempt, expires }
    Claim(it) { event, group, worker, state, attempt, token, due, error, cancelled }
    EventPage(it) { events, cursor }
    Batch(it) { delivery_id, attempt, more, events }
    Acked(it) { moved, cursor }
}

dataclasses! { "evq.reports":
    Loaded(it) { appended, duplicates, timers }
    Timer(it) {
        number, due,
        every = if let Some(Repeat::Every(period)) = it.repeat { Some(period) } else { None },
        cron = cron_of(&it.repeat).map(|(line, _)| line),
        time_zone = cron_of(&it.repeat).map(|(_, zone)| zone),
        key, r#type = it.event_type, worker, payload_json = it.payload, project, job, lane, priority,
        cause,
    }
    Finished(it) {
        event, timer, group,
        outcome = name_of(&it.outcome),
        result_json = if let Outcome::Done(json) = &it.outcome { json.as_deref() } else { None },
        error = if let Outcome::Dead(error) = &it.outcome { error.as_deref() } else { None },
        reason = if let Outcome::Cancelled(reason) = &it.outcome { reason.as_deref() } else { None },
    }
    Cancelled(it) { event, timer, cancelled, done_in }
    Story(it) { event, timer, groups, why, caused, caused_timers, caused_more, budget }
    Budget(it) { root, limit, used }
    InGroup(it) { group, state, why, error, attempts, result_json = it.result }
    Why(it) { reason, message, help, behind, due }
    PastAttempt(it) { number, worker, outcome, started, elapsed, error, output }
    Status(it) {
        size_bytes, oldest, end, pruned, last_hour, consumers, longest_held, overdue_timers,
        unread_types,
    }
    Consumer(it) {
        kind, name, position, lag, held, waiting, dead, attempt, pending, pending_more,
        oldest_pending, blocked_lanes, done_last_hour, failed_last_hour,
    }
    HeldLease(it) { event, group, worker, age }
    Problem(it) { message, help }
    Pruned(it) { events, through, held_by }
    Holder(it) { kind, name, position }
    Copied(it) { events, through }
}

fn cron_of(repeat: &Option<Repeat>) -> Option<(&str, &str)> {
    let Some(Repeat::Cron { line, time_zone }) = repeat else { return None };
    Some((line, time_zone))
}

fn name_of(outcome: &Outcome) -> &'static str {
    match outcome {
        Outcome::Done(_) => "done",
        Outcome::Dead(_) => "dead",
        Outcome::Cancelled(_) => "cancelled",
        Outcome::Pruned => "pruned",
        Outcome::Unread => "unread",
        _ => "pending",
    }
}
