//! The promises of `watch` and `set-cursor`.

use std::collections::BTreeMap;

use evq_guest::wit::Start;

use super::Actor;
use super::log::Log;
use crate::command::Command;
use crate::report::{Case, met};

#[derive(Default)]
struct Worker {
    cursor: Option<u64>,
    /// The newest watch.
    owner: usize,
    /// The events that reached an output since the cursor was last set.
    received: Vec<u64>,
}

#[derive(Default)]
pub struct Watches {
    workers: BTreeMap<&'static str, Worker>,
}

impl Watches {
    /// Judges a stored cursor, and answers whether it only went forward.
    pub fn moved(&mut self, actor: &Actor, name: &str, to: u64, log: &Log) -> bool {
        let (worker, pick, start) = match actor.command {
            Command::SetCursor { worker, position } if (worker, position) == (name, to) => {
                met(Case::CursorSet);
                let state = self.workers.entry(worker).or_default();
                state.cursor = Some(to);
                state.received.clear();
                return false;
            }
            Command::Watch { worker, pick, start, .. } if worker == name => (worker, pick, start),
            _ => panic!("the cursor of {name} was put at {to} unasked"),
        };
        let state = self.workers.entry(worker).or_default();
        let Some(from) = state.cursor.replace(to) else {
            let sound = match start {
                Start::Beginning => to <= log.pruned,
                Start::Now => to <= log.end(),
                Start::After(position) => to == position,
            };
            check!("no event skipped", sound, "{worker} began at {to}, not at {start:?}");
            return false;
        };
        check!("no rewind", to >= from, "the cursor of {worker} went from {from} to {to}");
        if to > from {
            met(Case::CursorAdvanced);
            check!("one reader", state.owner == actor.id, "an older watch moved {worker}");
            check!("no event skipped", to <= log.end(), "{worker} went past the log to {to}");
        }
        for id in log.kept(from, to).filter(|at| pick.accepts(&at.event)).map(|at| at.id) {
            check!("no event skipped", state.received.contains(&id), "{worker} passed {id}");
        }
        to > from
    }

    /// A watch writes a record only to take its name.
    pub fn recorded(&mut self, actor: &Actor) {
        if let Command::Watch { worker, .. } = actor.command {
            self.workers.entry(worker).or_default().owner = actor.id;
        }
    }

    pub fn is_owner(&self, actor: &Actor, worker: &str) -> bool {
        self.workers.get(worker).is_some_and(|state| state.owner == actor.id)
    }

    pub fn received(&mut self, actor: &Actor, id: u64, log: &Log) {
        if let Command::Watch { worker, pick, .. } = actor.command {
            let matches = log.event(id).is_some_and(|event| pick.accepts(event));
            check!("only matches", matches, "{worker} got {id}");
            self.workers.entry(worker).or_default().received.push(id);
        }
    }

    /// A worker whose cursor has not passed an event.
    pub fn needs(&self, id: u64) -> Option<&'static str> {
        let behind = |state: &Worker| state.cursor.is_some_and(|cursor| cursor < id);
        self.workers.iter().find_map(|(name, state)| behind(state).then_some(*name))
    }

    pub fn check_drained(&self, worker: &str, log: &Log) {
        let cursor = self.workers[worker].cursor;
        check!("drained", cursor >= Some(log.end()), "{worker} stopped at {cursor:?}");
    }
}
