//! The worker pool: leases events, has handlers run on them, and records how they end.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::lease::Kind;
use super::pass::{Leased, Outcome, Resume, pass};
use super::rate::Rate;
use super::run::{NEVER_US, Printed, Reason, Run, Update};
use super::search::Search;
use super::{Group, Plan};
use crate::error::{Flow, Halt, invalid};
use crate::output::{lines, list_event};
use crate::store::Txn;
use crate::task::{Access, Context};
use crate::wit::claims::WorkRequest;
use crate::wit::{
    Claim, ClaimOutcome, ClaimState, Handler, HandlerOutcome, Lease, Page, Report, Step, Value,
};
use crate::{limits, timer};

/// What a commit did to each run, by the run's token.
type Updates = Vec<(u64, Update)>;

/// The `work` request of the WIT.
#[derive(Clone)]
pub struct Work {
    request: WorkRequest,
    pub rate: Option<Rate>,
    pub max_backoff_ms: Option<u64>,
    /// The lease and event of the handler that the host is being asked to start.
    pub starting: Rc<RefCell<Option<ClaimOutcome>>>,
    /// What handlers have printed whose end is about to be reported, by token.
    pub printed: Rc<RefCell<BTreeMap<u64, Printed>>>,
}

impl Work {
    pub fn new(request: WorkRequest) -> Self {
        Work {
            request,
            rate: None,
            max_backoff_ms: None,
            starting: Rc::default(),
            printed: Rc::default(),
        }
    }

    pub async fn run(self, cx: &Context) -> Flow<()> {
        let WorkRequest { seeker, jobs, timeout_ms, stop } = self.request;
        let left = limits::stop_rule(&stop)?;
        let jobs = limits::within("the number of jobs", jobs.into(), 1, limits::JOBS.into())?;
        let timeout_ms = timeout_ms.map(|ms| limits::period("the time-out", ms)).transpose()?;
        cx.follow(stop.idle_timeout_ms);
        let mut pool = Pool {
            cx,
            search: Search::new(cx, seeker, self.rate, limits::WORK_LEASE_MS).await?,
            starting: self.starting,
            printed: self.printed,
            cancels_at_us: 0,
            jobs: jobs as usize,
            timeout_ms,
            max_backoff_ms: self.max_backoff_ms,
            timers_at_us: 0,
            idle_timeout_ms: stop.idle_timeout_ms,
            idle_at_us: cx.after_maybe(stop.idle_timeout_ms),
            left,
            signals: 0,
            failure: None,
            runs: Vec::new(),
        };
        loop {
            pool.take_news().await;
            if pool.left == 0 && pool.runs.is_empty() {
                pool.search.save_at_exit();
                return pool.failure.map_or(Ok(()), Err);
            }
            match pool.turn().await {
                Ok(()) | Err(Halt::Signal(_) | Halt::ReaderLeft | Halt::Deadline) => {}
                Err(halt) => pool.fail(halt),
            }
        }
    }
}

struct Pool<'a> {
    cx: &'a Context,
    search: Search<'a>,
    starting: Rc<RefCell<Option<ClaimOutcome>>>,
    printed: Rc<RefCell<BTreeMap<u64, Printed>>>,
    jobs: usize,
    timeout_ms: Option<u64>,
    max_backoff_ms: Option<u64>,
    /// When to look for due timers, if no search does that before.
    timers_at_us: u64,
    /// When to look whether a running event was cancelled.
    cancels_at_us: u64,
    idle_timeout_ms: Option<u64>,
    idle_at_us: u64,
    /// How many more handlers may start; 0 once the pool is winding down.
    left: u64,
    signals: usize,
    failure: Option<Halt>,
    runs: Vec<Run>,
}

impl Pool<'_> {
    /// Starts no more handlers, and ends with this once the running ones are done.
    fn fail(&mut self, halt: Halt) {
        self.left = 0;
        self.failure.get_or_insert(halt);
    }

    /// Deals with signals, ended handlers and time-outs, none of which needs the store.
    async fn take_news(&mut self) {
        let cx = self.cx;
        let (signals, reader_left) = cx.acknowledge();
        self.signals += signals;
        if signals > 0 || reader_left {
            self.left = 0;
        }
        if signals > 0 && self.signals > 1 {
            cx.begin_exit();
        } else if signals > 0 && !self.runs.is_empty() {
            cx.warn("letting the running handlers finish; a second signal stops them").await;
        }
        while let Some(Report::HandlerEnded((token, outcome))) =
            cx.reply(|r| matches!(r, Report::HandlerEnded(_)))
        {
            let printed = self.printed.borrow_mut().remove(&token).unwrap_or_default();
            if let Some(run) = self.runs.iter_mut().find(|run| run.token == token) {
                run.end(cx, outcome, printed);
            }
        }
        for run in &mut self.runs {
            if run.ended.is_some() && self.signals > 0 {
                run.record_at_us = 0;
            } else if cx.now_us() >= run.stop_at_us {
                run.stop(cx, Reason::TimedOut).await;
            } else if self.signals > 1 && run.stopped.is_none() {
                run.stop(cx, Reason::Shutdown).await;
            }
        }
    }

    /// Does the most urgent thing that needs the store, or sleeps.
    async fn turn(&mut self) -> Flow<()> {
        let cx = self.cx;
        let soonest = |time: fn(&Run) -> u64| self.runs.iter().map(time).min().unwrap_or(NEVER_US);
        let stop_at_us = soonest(|run| run.stop_at_us);
        let update_at_us = soonest(|run| run.renew_at_us.min(run.record_at_us));
        if self.signals < 2 {
            // An outcome is recorded however long that takes.
            cx.follow(self.idle_timeout_ms.filter(|_| self.runs.is_empty()));
        }
        self.search.seeking.running = self.runs.iter().map(|run| (run.event, run.token)).collect();
        // Waiting for a lock must not hold up a time-out.
        cx.set_deadline(stop_at_us);
        if update_at_us <= cx.now_us() {
            return self.update_runs().await;
        }
        // Nor may a long search hold up a renewal.
        cx.set_deadline(stop_at_us.min(update_at_us));
        if self.runs.iter().any(|run| run.stopped.is_none() && run.ended.is_none()) {
            if self.cancels_at_us <= cx.now_us() {
                return self.stop_cancelled_runs().await;
            }
            cx.set_deadline(stop_at_us.min(update_at_us).min(self.cancels_at_us));
        }
        let room = self.room(0);
        if room == 0 {
            return if cx.has_reply() { Ok(()) } else { self.wait_for_a_slot().await };
        }
        cx.check()?;
        let asked_us = cx.now_us();
        let (leased, due_at_us) = self.search.find(room).await?;
        if !leased.claims.is_empty() || cx.has_reply() {
            self.start(leased, asked_us).await;
        } else if !self.runs.is_empty() {
            cx.await_commit(due_at_us).await?;
        } else if cx.now_us() < self.idle_at_us {
            cx.await_commit(due_at_us.min(self.idle_at_us)).await?;
        } else if self.search.is_held_back().await? {
            cx.await_commit(due_at_us).await?;
        } else {
            self.left = 0;
        }
        Ok(())
    }

    /// This only reads, and goes by the clock: a full pool does not wake at commits.
    async fn stop_cancelled_runs(&mut self) -> Flow<()> {
        let cx = self.cx;
        self.cancels_at_us = cx.after_ms(limits::CANCEL_LOOK_MS);
        let events: Vec<_> = self.search.seeking.running.keys().copied().collect();
        let read = |txn: &mut Txn| Ok(txn.rows_on(&self.search.group, &events, false)?.0);
        let mut leases = cx.transact(Access::Read, read).await?;
        leases.retain(|lease| Kind::of(lease).is_cancelled());
        for run in &mut self.runs {
            if leases.iter().any(|lease| lease.event == run.event) {
                run.give_up(cx).await;
            }
        }
        Ok(())
    }

    /// Sleeps, but still fires timers. Waking at every commit for that would slow a busy pool.
    async fn wait_for_a_slot(&mut self) -> Flow<()> {
        let cx = self.cx;
        if self.signals > 0 || self.failure.is_some() {
            return cx.sleep(NEVER_US).await;
        }
        if cx.now_us() >= self.timers_at_us {
            let due_at_us = timer::fire_due(cx).await?;
            self.timers_at_us = due_at_us.min(cx.after_ms(limits::FULL_POOL_LOOK_MS));
        }
        if cx.has_reply() { Ok(()) } else { cx.sleep(self.timers_at_us).await }
    }

    /// How many handlers may start once so many of the runs are over.
    fn room(&self, finished: usize) -> usize {
        (self.jobs + finished - self.runs.len())
            .min(usize::try_from(self.left).unwrap_or(usize::MAX))
    }

    /// Two renewals can fail before a lease lapses.
    fn next_renewal(&self, from_us: u64) -> u64 {
        from_us + self.search.seeking.policy.lease_ms * 1000 / 3
    }

    async fn start(&mut self, leased: Leased, asked_us: u64) {
        if self.runs.is_empty() {
            self.cancels_at_us = self.cx.after_ms(limits::CANCEL_LOOK_MS);
        }
        self.timers_at_us =
            self.search.timers_at_us.min(self.cx.after_ms(limits::FULL_POOL_LOOK_MS));
        for (claim, row) in leased.claims.into_iter().zip(leased.events.rows()) {
            let run = Run::new(self.cx, &claim, self.next_renewal(asked_us), self.timeout_ms);
            let event = Page::from_iter([row]);
            let handler = Handler {
                token: run.token,
                event: claim.event,
                event_type: String::from_utf8_lossy(row.event_type).into(),
                attempt: claim.attempt,
                input: lines(&event, list_event),
            };
            self.left -= 1;
            self.runs.push(run);
            debug_assert!(self.runs.len() <= self.jobs);
            let lease = ClaimOutcome {
                claimed: true,
                pruned: false,
                claim: Some(claim),
                event: Some(self.cx.as_wanted(event)),
            };
            self.starting.replace(Some(lease));
            self.cx.ask(Step::Start(handler)).await;
            self.starting.take();
        }
    }

    /// In one commit: records the runs that are over, renews the leases that are due for that, and
    /// leases events for the free slots.
    async fn update_runs(&mut self) -> Flow<()> {
        let cx = self.cx;
        let now_us = cx.now_us();
        let due = self.runs.iter().filter(|run| run.renew_at_us.min(run.record_at_us) <= now_us);
        let mut result_bytes = 0;
        let due = due.take_while(|run| {
            let fits = result_bytes < limits::COMMIT_RESULT_BYTES;
            result_bytes += run.result_bytes();
            fits
        });
        let due: Vec<_> = due.collect();
        let over = due.iter().filter(|run| run.record_at_us <= now_us).count();
        let unstartable =
            due.iter().any(|run| matches!(run.ended, Some(HandlerOutcome::NotStarted(_))));
        let room =
            if over == 0 || unstartable || cx.check().is_err() { 0 } else { self.room(over) };
        let mut events: Vec<_> = due.iter().map(|run| run.event).collect();
        events.sort_unstable();
        events.dedup();
        let plan = Plan { settles: &events, searches: room > 0, claims: None };
        let commit = |txn: &mut Txn, group: &mut Group| {
            let leases = group.claims_on_leased(txn, &events)?;
            self.commit(txn, group, &due, &leases, now_us, room)
        };
        let (updates, outcome) =
            match Group::update(cx, &self.search.group, Access::Update, plan, commit).await {
                Ok(committed) => committed,
                Err(halt @ (Halt::Signal(_) | Halt::ReaderLeft | Halt::Deadline)) => {
                    return Err(halt);
                }
                // The fault may lie in the search. The pool winds down, so the next turn has none.
                Err(halt) if room > 0 => return Err(halt),
                Err(halt) => {
                    let renew_at_us = self.next_renewal(cx.now_us());
                    self.runs.retain(|run| run.record_at_us > now_us);
                    self.runs
                        .iter_mut()
                        .filter(|run| run.renew_at_us <= now_us)
                        .for_each(|run| run.renew_at_us = renew_at_us);
                    return Err(halt);
                }
            };
        let recorded = self.apply(updates).await;
        // Handlers start before any line is written, as a blocked output must not strand their leases.
        if let Some(mut outcome) = outcome {
            self.search.learn(&mut outcome, true, room);
            self.start(outcome.leased, now_us).await;
            for warning in outcome.warnings {
                cx.warn(warning).await;
            }
        }
        self.report(recorded).await
    }

    fn commit(
        &self,
        txn: &mut Txn,
        group: &mut Group,
        due: &[&Run],
        leases: &[Lease],
        now_us: u64,
        room: usize,
    ) -> Flow<(Updates, Option<Outcome>)> {
        let mut updates = Vec::with_capacity(due.len());
        for run in due {
            let lease = leases.iter().find(|lease| lease.event == run.event).cloned();
            let update = match run.record_at_us <= now_us {
                true => run.record(txn, group, lease, self.signals > 0, self.max_backoff_ms)?,
                false => run.renew(txn, group, lease)?,
            };
            updates.push((run.token, update));
        }
        // An event that may run again at once is older than any new one, and is still among the runs.
        let comes_again = updates.iter().any(|(_, update)| match update {
            Update::Recorded(Some(claim)) => {
                claim.state == ClaimState::Free
                    || claim.due_at_ms.is_some_and(|due_ms| due_ms <= txn.now_ms)
            }
            Update::Recorded(None) => true,
            _ => false,
        });
        if room == 0 || comes_again {
            return Ok((updates, None));
        }
        Ok((updates, Some(pass(&self.search.seeking, txn, group, room, Resume::default())?)))
    }

    /// Brings the runs up to date with a commit, and returns those that are over.
    async fn apply(&mut self, updates: Vec<(u64, Update)>) -> Vec<(Run, Option<Claim>)> {
        let cx = self.cx;
        let renew_at_us = self.next_renewal(cx.now_us());
        let mut recorded = Vec::new();
        for (token, update) in updates {
            let index =
                self.runs.iter().position(|run| run.token == token).expect("it was just updated");
            let run = &mut self.runs[index];
            run.renew_at_us = NEVER_US;
            match update {
                Update::Renewed => run.renew_at_us = renew_at_us,
                Update::EndedByHolder => {}
                Update::LostLease => run.give_up(cx).await,
                Update::Recorded(claim) => {
                    recorded.push((self.runs.remove(index), claim));
                    self.idle_at_us = cx.after_maybe(self.idle_timeout_ms);
                }
            }
        }
        recorded
    }

    /// Tells how runs ended.
    async fn report(&mut self, recorded: Vec<(Run, Option<Claim>)>) -> Flow<()> {
        let cx = self.cx;
        let mut lines = Vec::new();
        let mut claims = Vec::new();
        let mut reported = false;
        for (run, claim) in recorded {
            if let Some(HandlerOutcome::NotStarted(cause)) = &run.ended {
                let message = format!("the handler could not be started: {cause}");
                let remedy = "check its path, and that it is executable; for a shell, use `sh -c`";
                self.fail(invalid(message, remedy));
                continue;
            }
            reported = true;
            run.write_line(&mut lines, cx.now_us(), claim.as_ref());
            claims.extend(claim);
        }
        match reported {
            false => cx.yield_now().await,
            true if cx.typed() => cx.send_value(Value::Claims(claims)).await,
            true => cx.write(lines).await,
        }
    }
}
