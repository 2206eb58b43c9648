//! Every event ever stored, and the promises of `push`, `load` and `list`.

use evq_guest::page::Row;
use evq_guest::wit::{Page, Pushed};

use super::Actor;
use crate::cast::Event;
use crate::command::Command;
use crate::report::{Case, met};

pub struct Logged {
    pub id: u64,
    pub at_ms: u64,
    pub event: Event,
}

#[derive(Default)]
pub struct Log {
    /// In order, pruned ones too.
    events: Vec<Logged>,
    pub pruned: u64,
}

fn events_of(actor: &Actor) -> &[Event] {
    match &actor.command {
        Command::Push { events } | Command::Load { events, .. } => events,
        _ => &[],
    }
}

impl Log {
    pub fn events(&self) -> &[Logged] {
        &self.events
    }

    pub fn end(&self) -> u64 {
        self.events.last().map_or(0, |logged| logged.id)
    }

    pub fn event(&self, id: u64) -> Option<&Event> {
        let index = self.events.binary_search_by_key(&id, |logged| logged.id).ok()?;
        Some(&self.events[index].event)
    }

    /// The events with `after < id <= through`, pruned or not.
    pub fn between(&self, after: u64, through: u64) -> impl Iterator<Item = &Logged> {
        self.events.iter().filter(move |logged| after < logged.id && logged.id <= through)
    }

    pub fn kept(&self, after: u64, through: u64) -> impl Iterator<Item = &Logged> {
        self.between(after.max(self.pruned), through)
    }

    /// A process must store just the events that it was given, each once and in order.
    pub fn appended(&mut self, actor: &mut Actor, row: &Row, pushed: Pushed) {
        let next = events_of(actor).get(actor.stored.len()).copied();
        let event =
            next.filter(|event| event.is(row) && row.key == event.key.unwrap_or("").as_bytes());
        check!("stored as pushed", event.is_some(), "event {} should be {next:?}", pushed.id);
        met(if pushed.duplicate { Case::DuplicateKey } else { Case::EventStored });
        let at_ms = row.seconds as u64 * 1000 + u64::from(row.nanos / 1_000_000);
        let new = event.filter(|_| !pushed.duplicate);
        self.events.extend(new.map(|event| Logged { id: pushed.id, at_ms, event }));
        actor.stored.push(pushed);
    }

    pub fn check_contents(&self, events: &Page) {
        for row in events.rows() {
            let pushed = self.event(row.id);
            let same = pushed.is_some_and(|event| event.is(&row));
            check!("read as pushed", same, "{row:?} should be {pushed:?}");
        }
    }

    /// For a process that ended well and undisturbed.
    pub fn check_complete(&self, actor: &Actor) {
        let (confirmed, given) = (actor.confirmed, events_of(actor).len());
        check!("no push lost", confirmed == given, "{confirmed} of {given} were confirmed");
        let bad_line = matches!(actor.command, Command::Load { bad_line: true, .. });
        check!("stored as pushed", !bad_line, "a bad line went unreported");
        if matches!(actor.command, Command::List) {
            let kept: Vec<_> = self.kept(0, u64::MAX).map(|logged| logged.id).collect();
            check!("no push lost", actor.received == kept, "{:?} of {kept:?}", actor.received);
        }
    }
}

pub fn check_confirmation(actor: &mut Actor, results: &[Pushed]) {
    for result in results {
        let stored = actor.stored.get(actor.confirmed);
        let same = stored.is_some_and(|s| (s.id, s.duplicate) == (result.id, result.duplicate));
        check!("no push lost", same, "{result:?} was confirmed, but the store has {stored:?}");
        actor.confirmed += 1;
    }
}

/// For a process that has just committed.
pub fn check_all_or_nothing(actor: &Actor) {
    let whole = actor.stored.len() == events_of(actor).len();
    match actor.command {
        Command::Push { .. } => check!("all or nothing", whole, "part of a push was stored"),
        Command::Load { atomic: true, bad_line, .. } => {
            met(Case::AtomicLoad);
            check!("all or nothing", whole && !bad_line, "part of an atomic load was stored");
        }
        _ => {}
    }
}

pub fn stopped_at_bad_line(actor: &Actor) -> bool {
    met(Case::BadLine);
    matches!(&actor.command, Command::Load { events, atomic, bad_line: true }
        if *atomic || actor.confirmed == events.len())
}
