//! What the queue promises, kept as plainly as possible. The model sees every commit, every step
//! and all output that arrives, and hands each to the part that judges it.

mod actor;
mod batches;
mod cancels;
mod commits;
mod feeds;
mod groups;
mod lease;
mod log;
mod order;
mod positions;
mod prune;
mod pushes;
mod rates;
mod timers;
mod trees;
mod waits;
mod watches;

use std::collections::BTreeSet;

use evq_guest::wit::{Error, ErrorKind, Step, Value};
use serde::Deserialize;

use crate::command::{Command, Slot};
use crate::report::{Case, met};
pub use actor::Actor;
use actor::Outset;
use pushes::Made;

#[derive(Default)]
pub struct Model {
    pub log: log::Log,
    pub watches: watches::Watches,
    pub feeds: feeds::Feeds,
    pub groups: groups::Groups,
    pub timers: timers::Timers,
    trees: trees::Trees,
    cancelled_trees: Vec<cancels::CancelledTree>,
    /// The claims that were finished with their tokens as results.
    with_results: BTreeSet<(Slot, u64)>,
    /// Whether an event or a timer has ever been pushed with a lane.
    pub has_lanes: bool,
    /// The latest time that the wall clock has shown to a process.
    latest_ms: u64,
    pub now_ms: u64,
    clock_steps: u64,
    /// Counts what only the poll tells a sleeper of: steps of the wall clock, the first
    /// release's forced prunes, and another program's claims in a queue with lanes.
    pub left_to_poll: u64,
}

#[derive(Deserialize)]
struct EventLine {
    id: u64,
}

#[derive(Deserialize)]
struct DrainLine {
    cursor: String,
    events: Vec<EventLine>,
}

impl Model {
    pub fn clock_shows(&mut self, wall_ms: u64) {
        self.now_ms = wall_ms;
        self.latest_ms = self.latest_ms.max(wall_ms);
    }

    /// `wall_ms` is the time after the step.
    pub fn clock_stepped(&mut self, step_ms: i64, wall_ms: u64) {
        self.clock_steps += 1;
        self.left_to_poll += 1;
        self.groups.rates.clock_stepped(step_ms, wall_ms);
    }

    /// Counts what may make a search that is under way miss an event, or lose its position.
    fn upsets(&self) -> u64 {
        self.clock_steps + self.groups.forgets
    }

    /// Judges a step when it is asked for, whether or not its output will arrive.
    pub fn stepped(&mut self, actor: &mut Actor, step: &Step) {
        let last_timer = self.timers.last_number;
        let upsets = self.upsets();
        let outset =
            *actor.outset.get_or_insert(Outset { now_ms: self.now_ms, upsets, last_timer });
        let undisturbed = outset.upsets == upsets;
        self.observe(actor);
        match step {
            Step::Value(Value::Pushed(results)) => self.check_confirmation(actor, results),
            // A push gives these warnings between its transaction and its answer.
            Step::Warn(message)
                if message.starts_with("--budget has") || message.ends_with("will not run") =>
            {
                self.pushed_without_commit(actor)
            }
            Step::Value(Value::Events(events)) => {
                self.log.check_contents(events);
                actor.offered = events.rows().map(|row| row.id).collect();
            }
            Step::Value(Value::Batch(batch)) => self.feeds.offered(actor, batch, &self.log),
            Step::Value(Value::Acked(acked)) => self.feeds.check_acked(actor, acked),
            Step::Value(Value::Notice(notice)) => self.feeds.check_notice(actor, notice, &self.log),
            Step::Value(Value::ClaimOutcome(outcome)) => {
                outcome.event.iter().for_each(|event| self.log.check_contents(event));
                self.groups.answered(actor, outcome);
                if undisturbed {
                    self.searched(actor, outcome.claimed);
                }
            }
            // A release that frees nothing says so first. By its answer, others may have claimed.
            Step::Warn(message) if message.starts_with("nothing was released") => {
                batches::check_unclaimed(actor);
                actor.found_no_claim = true;
            }
            Step::Value(Value::Claims(_)) if actor.found_no_claim => {}
            Step::Value(Value::Claims(claims)) => match actor.command {
                Command::ClaimNext { .. } => {
                    self.check_leased_batch(actor, claims);
                    if undisturbed {
                        self.searched(actor, !claims.is_empty());
                    }
                }
                Command::Settle { .. } => batches::check_settled(actor, claims),
                Command::Work { .. } => batches::check_finished_runs(actor, claims),
                _ => self.groups.check_outcomes(claims),
            },
            Step::Value(Value::Pruned(pruned)) if !pruned.held_by.is_empty() => {
                met(Case::PruneHeldBack)
            }
            Step::Warn(message) if message.starts_with("the lane of") => {
                self.groups.check_lane_is_busy(actor, &self.log)
            }
            Step::Write(lines) if matches!(actor.command, Command::ListTimers) => {
                self.timers.check_listed(lines)
            }
            Step::Write(line) if matches!(actor.command, Command::RemoveTimer { .. }) => {
                let told = line.ends_with(b"true}\n");
                check!("true answer", told == actor.removed_a_timer, "removed: {told}");
            }
            Step::Write(lines) if matches!(actor.command, Command::Wait { .. }) => {
                self.check_outcome_lines(actor, lines)
            }
            Step::End(ending)
                if matches!(actor.command, Command::Wait { .. })
                    && ending.as_ref().is_none_or(|error| error.exit_code >= 6) =>
            {
                self.check_wait_is_over(actor, ending.as_ref())
            }
            Step::Start(handler) => {
                self.groups.started(actor, handler);
                actor.runs.push((handler.token, handler.event));
            }
            Step::End(None) if matches!(actor.command, Command::Settle { .. }) => {
                let whole = batches::answered_all(actor) && !actor.refused_a_ticket;
                check!("true answer", whole || actor.interrupted, "some tickets did not work")
            }
            Step::End(None) if !actor.interrupted => match actor.command {
                Command::Cancel { .. } => self.check_cancel_is_whole(actor),
                Command::List => self.log.check_listed(actor),
                Command::FireTimers if undisturbed => {
                    self.timers.check_none_is_left(outset.last_timer, outset.now_ms, self.now_ms)
                }
                _ => pushes::check_complete(actor),
            },
            Step::End(Some(error)) => {
                check!("expected error", self.may_fail(actor, error), "{error:?}")
            }
            _ => {}
        }
    }

    fn may_fail(&self, actor: &Actor, error: &Error) -> bool {
        match (error.kind, &actor.command) {
            (ErrorKind::Storage, Command::Load { .. } | Command::Settle { .. })
                if actor.interrupted =>
            {
                true
            }
            (ErrorKind::Storage, _) if actor.released && error.message.contains("is damaged") => {
                met(Case::ReleasedShutOut);
                self.has_lanes
            }
            (ErrorKind::Invalid, Command::Push { events }) => {
                met(Case::NameRefused);
                events.iter().any(|event| self.timers.refuses(actor, event, &self.log))
            }
            (ErrorKind::Refused, Command::Push { events }) => self.is_over_budget(events),
            (ErrorKind::Conflict, Command::Retry { event, .. }) => event.is_some(),
            (ErrorKind::Storage | ErrorKind::Busy | ErrorKind::Filter, _) => actor.troubled,
            (ErrorKind::Invalid, Command::Work { .. }) => actor.troubled,
            (ErrorKind::Invalid, Command::Load { .. }) => pushes::stopped_at_bad_line(actor),
            (ErrorKind::Invalid, Command::Ack { sound, .. }) => {
                met(Case::AckRefused);
                !sound
            }
            (ErrorKind::Conflict, Command::Watch { worker, .. }) => {
                met(Case::WatchSuperseded);
                !self.watches.is_owner(actor, worker)
            }
            (ErrorKind::Conflict, Command::Settle { .. }) => {
                actor.refused_a_ticket && batches::answered_all(actor)
            }
            (ErrorKind::Conflict | ErrorKind::Refused, command) => self.groups.may_refuse(command),
            _ => false,
        }
    }

    pub fn received(&mut self, actor: &mut Actor, value: &Value) {
        match value {
            Value::Batch(batch) => self.feeds.received(actor, batch),
            Value::Cursor(cursor) => actor.drained_to = Some(*cursor),
            _ => {}
        }
    }

    pub fn received_events(&mut self, actor: &mut Actor, ids: impl Iterator<Item = u64>) {
        for id in ids {
            self.watches.received(actor, id, &self.log);
            actor.received.push(id);
        }
    }

    /// Takes in the whole lines among the bytes that arrived.
    pub fn received_bytes(&mut self, actor: &mut Actor, bytes: &[u8]) {
        if !matches!(actor.command, Command::Watch { .. } | Command::Drain { .. }) {
            return;
        }
        let lines = bytes.split_inclusive(|&byte| byte == b'\n');
        for line in lines.filter(|line| line.ends_with(b"\n")) {
            let events = if matches!(actor.command, Command::Drain { .. }) {
                let drain: DrainLine = serde_json::from_slice(line).expect("a drain is JSON");
                actor.drained_to = drain.cursor.parse().ok();
                drain.events
            } else {
                vec![serde_json::from_slice(line).expect("an event is JSON")]
            };
            self.received_events(actor, events.iter().map(|event| event.id));
        }
    }
}
