//! The host of one task: it carries out each step, sometimes badly.

use std::cell::RefCell;
use std::rc::Rc;

use evq_guest::store::{Recalling, Store};
use evq_guest::task::{Memory, Task};
use evq_guest::wit::{
    HandlerOutcome, Page, PluginFailure, Report, Shortfall, Sleep, Step, Value, Verdicts,
};
use fastrand::Rng;

use crate::cast::{plugin_accepts, serial_of};
use crate::command::{Action, Command};
use crate::connection::{Connection, Database};
use crate::full_store::FullStore;
use crate::model::{Actor, Model};
use crate::released::ReleasedTask;
use crate::report::{Case, met};
use crate::tables::only_row;
use crate::wake::{Quiet, check_full_pool, hands_out_work};

/// What all processes share.
pub struct Environment {
    pub database: Rc<RefCell<Database>>,
    pub model: Model,
    pub rng: Rng,
    pub now_us: u64,
    /// The chance in 1,000 of each fault outside the store.
    pub fault_rate: u32,
    /// The chance in 100 that a process runs the first release.
    pub released_rate: u8,
    pub poll_ms: Option<u64>,
    /// For the tasks that share an instance, as those of a library's queue do.
    pub memory: Rc<Memory>,
    /// Whether a group has a filter with a plugin.
    pub has_plugin: bool,
}

impl Environment {
    pub fn fault(&mut self) -> bool {
        self.rng.u32(..1000) < self.fault_rate
    }

    /// Has the model judge what `actor` has committed.
    pub fn judge_commits(&mut self, actor: &mut Actor) {
        let database = &mut *self.database.borrow_mut();
        self.model.clock_shows(database.wall_ms);
        for commit in database.journal.drain(..) {
            self.model.committed(actor, &commit);
        }
    }

    pub fn pass_time(&mut self, us: u64) {
        let ms = (self.now_us + us) / 1000 - self.now_us / 1000;
        self.now_us += us;
        self.database.borrow_mut().wall_ms += ms;
    }
}

enum Rules {
    Current(Task),
    Released(Box<ReleasedTask>),
}

impl Rules {
    /// Draws the release and the kind of store with which a process runs its command.
    fn draw(actor: &mut Actor, connection: Rc<Connection>, env: &mut Environment) -> Self {
        let settings = actor.command.settings(env.poll_ms);
        // The first release would make a retry of a plain claim that it frees, out of its lane's order.
        let frees_in_lane = matches!(actor.command, Command::Release { slot: (_, id), .. }
            if env.model.log.event(id).is_some_and(|event| event.lane.is_some()));
        if env.rng.u8(..100) < env.released_rate
            && !frees_in_lane
            && let Some(task) = ReleasedTask::new(&actor.command, settings, connection.clone())
        {
            trace!("    with the first release");
            return Rules::Released(Box::new(task));
        }
        actor.full_store = env.rng.bool();
        let store: Rc<dyn Store> = match actor.full_store {
            true => Rc::new(Recalling::new(Rc::new(FullStore::new(connection)))),
            false => connection,
        };
        let memory = if env.rng.bool() { env.memory.clone() } else { Rc::default() };
        let command = actor.command.clone();
        let asides = actor.asides.clone();
        Rules::Current(Task::new(store, memory, settings, async move |cx| {
            command.run(cx, asides).await
        }))
    }

    fn step(&mut self, now_us: u64, reports: Vec<Report>) -> Step {
        match self {
            Rules::Current(task) => task.step(now_us, reports),
            Rules::Released(task) => {
                met(Case::ReleasedStep);
                task.step(now_us, reports)
            }
        }
    }
}

pub struct Process {
    pub actor: Actor,
    rules: Rules,
    connection: Rc<Connection>,
    /// The last step, until it is carried out.
    asked: Option<Step>,
    reports: Vec<Report>,
    /// As docs/hosts.md asks, a ring is kept until a sleep that waits for commits has used it up.
    rings_seen: u64,
    left_to_poll_seen: u64,
    quiet: Option<Quiet>,
    input: Vec<u8>,
    /// The tokens of the handlers that run.
    handlers: Vec<u64>,
}

impl Process {
    pub fn new(id: usize, command: Command, env: &mut Environment) -> Self {
        trace!("#{id} runs {command:?}");
        let connection = Rc::new(Connection::new(env.database.clone()));
        let mut actor = Actor::new(id, command);
        let rules = Rules::draw(&mut actor, connection.clone(), env);
        actor.began_before_timers = env.model.timers.last_number == 0;
        actor.pruned_at_start = env.model.log.pruned;
        actor.released = matches!(rules, Rules::Released(_));
        Process {
            rules,
            input: actor.command.input(),
            actor,
            quiet: None,
            connection,
            asked: None,
            reports: Vec::new(),
            rings_seen: 0,
            left_to_poll_seen: 0,
            handlers: Vec::new(),
        }
    }

    /// The time from which it has something to do.
    pub fn due_us(&self, rings: u64) -> u64 {
        match &self.asked {
            Some(Step::Sleep(sleep)) if self.reports.is_empty() => {
                if sleep.on_commit && rings > self.rings_seen { 0 } else { sleep.until_us }
            }
            _ => 0,
        }
    }

    /// Whether it waits for a commit, and nothing has woken it.
    pub fn sleeps_on(&self, env: &Environment) -> bool {
        self.quiet.is_some_and(|quiet| quiet.lasts(&self.reports, env))
    }

    /// A process that fires timers may not sleep through the time of one.
    pub fn check_alarm(&self, env: &Environment) {
        let asleep = matches!(self.asked, Some(Step::Sleep(Sleep { on_commit: true, .. })));
        let timers = &env.model.timers;
        if asleep && self.actor.fires_timers() && self.sleeps_on(env) && timers.last_number > 0 {
            met(Case::SleptBeforeTimer);
            let now_ms = env.database.borrow().wall_ms;
            timers.check_none_is_left(timers.last_number, now_ms, now_ms);
        }
    }

    pub fn signal(&mut self) {
        trace!("#{} gets a signal", self.actor.id);
        self.actor.interrupted = true;
        self.reports.push(Report::Signal("SIGTERM".into()));
    }

    pub fn has_handlers(&self) -> bool {
        !self.handlers.is_empty()
    }

    pub fn end_a_handler(&mut self, env: &mut Environment) {
        let token = self.handlers.swap_remove(env.rng.usize(..self.handlers.len()));
        let (outcome, right) = if env.fault() {
            self.actor.troubled = true;
            (HandlerOutcome::NotStarted("injected".into()), Action::Release)
        } else if env.fault_rate > 0 && env.rng.u8(..3) == 0 {
            (HandlerOutcome::Failed("injected".into()), self.actor.command.failure())
        } else {
            (HandlerOutcome::Succeeded, Action::Done)
        };
        self.actor.rights.push((token, right));
        self.reports.push(Report::HandlerEnded((token, outcome)));
    }

    /// Carries out the last step and takes the next. Answers whether the process lives on.
    pub fn turn(&mut self, env: &mut Environment) -> bool {
        if matches!(self.asked, None | Some(Step::Sleep(Sleep { on_commit: true, .. }))) {
            self.rings_seen = env.database.borrow().rings;
            self.left_to_poll_seen = env.model.left_to_poll;
        }
        if let Some(step) = self.asked.take() {
            self.carry_out(step, env);
        }
        if env.fault() {
            return self.crash();
        }
        met(Case::Step);
        trace!("#{} steps at {} us with {}", self.actor.id, env.now_us, told(&self.reports));
        self.quiet = self.quiet.filter(|_| self.sleeps_on(env));
        let step = self.rules.step(env.now_us, std::mem::take(&mut self.reports));
        self.actor.troubled |= self.connection.troubled.get();
        env.judge_commits(&mut self.actor);
        if self.connection.crashed.get() {
            return self.crash();
        }
        trace!("    -> {}", shown(&step));
        let may_stay_open = matches!(self.actor.command, Command::Load { atomic: true, .. })
            && !matches!(step, Step::End(_));
        let closed = may_stay_open || !self.connection.in_transaction();
        check!("store contract", closed, "a transaction outlasted its step");
        let overslept = self.quiet.is_some() && hands_out_work(&self.actor.command, &step, env);
        check!("no wake-up lost", !overslept, "#{} was not woken for this work", self.actor.id);
        self.quiet = Quiet::after(&step, self.rings_seen, self.left_to_poll_seen).or(self.quiet);
        check_full_pool(&self.actor, &step, env.now_us);
        env.model.stepped(&mut self.actor, &step);
        !matches!(self.asked.insert(step), Step::End(_))
    }

    pub fn crash(&self) -> bool {
        trace!("#{} crashes", self.actor.id);
        met(Case::Crash);
        false
    }

    fn carry_out(&mut self, step: Step, env: &mut Environment) {
        let report = match step {
            Step::Write(bytes) => {
                let arrived = self.send(bytes.len(), env);
                env.model.received_bytes(&mut self.actor, &bytes[..arrived]);
                return;
            }
            Step::Value(Value::Events(events)) => {
                let arrived = self.send(events.len(), env);
                let ids = events.rows().take(arrived).map(|row| row.id);
                return env.model.received_events(&mut self.actor, ids);
            }
            Step::Value(value) => {
                if self.send(1, env) == 1 {
                    env.model.received(&mut self.actor, &value);
                }
                return;
            }
            Step::ReadInput if env.fault() => {
                self.actor.troubled = true;
                Report::InputEnded(Some("injected".into()))
            }
            Step::ReadInput if self.input.is_empty() => Report::InputEnded(None),
            Step::ReadInput => {
                let length = env.rng.usize(1..300).min(self.input.len());
                let piece = self.input.drain(..length).collect();
                self.actor.input_left(self.input.len());
                Report::Input(piece)
            }
            Step::LoadPlugins(_) => Report::PluginsLoaded(Ok(vec![Vec::new()])),
            Step::Judge(events) => Report::Verdicts(self.judge(&events, env)),
            Step::Start(handler) => {
                let runs_twice =
                    self.actor.runs.iter().any(|(token, event)| {
                        *event == handler.event && self.handlers.contains(token)
                    });
                // The first release does that when a lease lapses under a running handler. A group
                // that was forgotten runs its events again.
                let excused = self.actor.released || env.model.groups.forgets > 0;
                check!(
                    "one run",
                    !runs_twice || excused,
                    "a pool runs {} twice at once",
                    handler.event
                );
                self.actor.rights.push((handler.token, Action::Renew(None)));
                return self.handlers.push(handler.token);
            }
            Step::Stop(stop) => {
                met(Case::HandlerStopped);
                let rights = [self.actor.command.failure(), Action::Release]
                    .map(|action| (stop.token, action));
                return self.actor.rights.extend(rights);
            }
            Step::Warn(_) | Step::Sleep(_) | Step::End(_) => return,
        };
        self.reports.push(report);
    }

    /// Reports on an output of `size` bytes or events, and answers how many arrived.
    fn send(&mut self, size: usize, env: &mut Environment) -> usize {
        if size == 0 || !(0..3).any(|_| env.fault()) {
            self.reports.push(Report::Delivered);
            return size;
        }
        met(Case::ShortWrite);
        self.actor.interrupted = true;
        let (count, cause) = (env.rng.usize(..size), env.rng.u8(..3));
        let failure = (cause == 0).then(|| "injected".into());
        self.actor.troubled |= failure.is_some();
        self.reports.push(Report::CutShort(Shortfall { count: count as u64, failure }));
        match cause {
            1 => self.reports.push(Report::ReaderLeft),
            2 => self.signal(),
            _ => {}
        }
        count
    }

    fn judge(&mut self, events: &Page, env: &mut Environment) -> Verdicts {
        let fails = env.fault();
        self.actor.troubled |= fails;
        let count = env.rng.usize(1..=events.len()) - usize::from(fails);
        let verdict = |row| u8::from(serial_of(&row).is_some_and(plugin_accepts));
        Verdicts {
            accepted: events.rows().take(count).map(verdict).collect(),
            failure: fails
                .then(|| PluginFailure { plugin: "p".into(), message: "injected".into() }),
        }
    }
}

fn ids(page: &Page) -> Vec<u64> {
    page.rows().map(|row| row.id).collect()
}

/// A step for the trace, with ids in place of packed pages.
fn shown(step: &Step) -> String {
    match step {
        Step::Write(bytes) => format!("write {:?}", String::from_utf8_lossy(bytes)),
        Step::Judge(events) => format!("judge {:?}", ids(events)),
        Step::Start(handler) => format!("start token {} on {}", handler.token, handler.event),
        Step::Value(Value::Events(events)) => format!("events {:?}", ids(events)),
        Step::Value(Value::Batch(batch)) => {
            format!("{:?} attempt {}: {:?}", batch.delivery_id, batch.attempt, ids(&batch.events))
        }
        Step::Value(Value::ClaimOutcome(outcome)) => {
            let event = outcome.event.as_ref().map(|page| only_row(page).id);
            format!("claimed {}: {:?} with event {event:?}", outcome.claimed, outcome.claim)
        }
        step => format!("{step:?}"),
    }
}

fn told(reports: &[Report]) -> String {
    let words = reports.iter().map(|report| match report {
        Report::Input(bytes) => format!("input {:?}", String::from_utf8_lossy(bytes)),
        report => format!("{report:?}"),
    });
    format!("[{}]", words.collect::<Vec<_>>().join(", "))
}
