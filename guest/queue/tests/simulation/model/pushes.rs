//! The promises of `push` and `load`: what becomes of each event, and what its producer is told.

use evq_guest::page::Row;
use evq_guest::wit::Pushed;

use super::{Actor, Model};
use crate::cast::{Event, When};
use crate::command::Command;
use crate::report::{Case, met};

/// What became of a pushed event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Made {
    pub id: Option<u64>,
    /// The timer's number and due time.
    pub timer: Option<(u64, u64)>,
    pub duplicate: bool,
}

impl Model {
    /// A process must store just the events that it has been given, each once and in order. Those
    /// that are timers, or have a timer's key, are not among the appended.
    pub(super) fn pushed(&mut self, actor: &mut Actor, appended: &[(Row, Pushed)], now_ms: u64) {
        let mut appended = appended.iter().peekable();
        while let Some(&event) = actor.command.events()[..actor.given].get(actor.stored.len()) {
            let event = self.with_true_cause(event);
            let made = match event.when {
                When::Now => self.put(actor, event, appended.next_if(|(row, _)| event.is(row))),
                _ => self.timers.pushed(actor, event, now_ms, &self.log),
            };
            if !made.duplicate {
                self.trees.admit(&event, &self.log);
            }
            actor.stored.push(made);
        }
        let extra = appended.next();
        check!("stored as pushed", extra.is_none(), "{extra:?} was not to be appended");
    }

    fn put(&mut self, actor: &Actor, event: Event, appended: Option<&(Row, Pushed)>) -> Made {
        let holder = self.timers.holder(&event, &self.log);
        let Some((row, pushed)) = appended else {
            met(Case::EventMetTimer);
            return holder.unwrap_or_else(|| panic!("check `no push lost` failed: {event:?}"));
        };
        // A push that has found a queue with no timers does not look again if it must wait.
        let excused = actor.released || actor.began_before_timers && actor.troubled;
        check!("one key", holder.is_none() || excused, "{event:?} has the key of {holder:?}");
        self.log.appended(event, row, *pushed);
        Made { id: Some(pushed.id), timer: None, duplicate: pushed.duplicate }
    }

    /// Events that only meet the keys of timers need no commit. They are judged in the step that
    /// read those timers, which may have moved on by the time of the answer.
    pub(super) fn pushed_without_commit(&mut self, actor: &mut Actor) {
        let last_number = self.timers.last_number;
        self.pushed(actor, &[], self.now_ms);
        check!("no push lost", self.timers.last_number == last_number, "a timer was not stored");
    }

    pub(super) fn check_confirmation(&mut self, actor: &mut Actor, results: &[Pushed]) {
        self.pushed_without_commit(actor);
        let timers = actor.asides.timers.borrow();
        for (index, result) in (0..).zip(results) {
            let timer = timers.iter().find(|timer| timer.index == index);
            let told = Made {
                id: Some(result.id).filter(|&id| id > 0),
                timer: timer.map(|timer| (timer.number, timer.due_at_ms)),
                duplicate: result.duplicate,
            };
            let stored = actor.stored.get(actor.confirmed);
            check!("no push lost", stored == Some(&told), "{told:?} was told for {stored:?}");
            actor.confirmed += 1;
        }
    }
}

/// For a process that has just committed.
pub fn check_all_or_nothing(actor: &Actor) {
    if let Command::Load { events, atomic: true, bad_line } = &actor.command {
        met(Case::AtomicLoad);
        let whole = actor.stored.len() == events.len();
        check!("all or nothing", whole && !bad_line, "part of an atomic load was stored");
    }
}

/// For a process that ended well and undisturbed.
pub fn check_complete(actor: &Actor) {
    let confirmed = actor.confirmed;
    let given = actor.command.events().len();
    check!("no push lost", confirmed == given, "{confirmed} of {given} were confirmed");
    let bad_line = matches!(actor.command, Command::Load { bad_line: true, .. });
    check!("stored as pushed", !bad_line, "a bad line went unreported");
}

pub fn stopped_at_bad_line(actor: &Actor) -> bool {
    met(Case::BadLine);
    matches!(&actor.command, Command::Load { events, atomic, bad_line: true }
        if *atomic || actor.confirmed == events.len())
}
