//! One worker's search for events to lease, across as many transactions as that takes.
//!
//! A search first tries its pass out in a transaction that only reads, and takes the write lock only
//! if that would change something. So an idle worker holds nobody up.

use super::Plan;
use super::group::{Group, group_name};
use super::lease::Policy;
use super::pass::{Leased, Next, Outcome, Resume, Seeking, Unsaved, pass};
use super::rate::Rate;
use crate::cursor::pinned;
use crate::error::{Flow, Halt};
use crate::features::FEATURES_KEY;
use crate::filter::{Criteria, Matcher};
use crate::limits::{self, IDLE_SAVE_MS};
use crate::store::{Scope, Txn};
use crate::task::{Access, Context};
use crate::timer;
use crate::wit::Page;
use crate::wit::claims::Seeker;

/// Beyond this many, remembered verdicts are dropped.
const VERDICTS_KEPT: usize = 1 << 16;
const PLAN: Plan = Plan { settles: &[], searches: true, claims: None };

pub struct Search<'a> {
    cx: &'a Context,
    pub group: String,
    pub seeking: Seeking,
    /// Whether the pass that finds events is thrown away, with its leases.
    pub peeks: bool,
    /// The group's record as last read, and what it says. Parsing it anew at each look would cost
    /// a hundred idle workers a hundred filters each.
    last_group: Option<(Option<String>, Group)>,
    /// Whether the search has come further than the stored position says.
    unsaved: bool,
    /// The earliest time at which to take the lock merely to save that.
    save_at_us: u64,
    /// When the next timer is due, as of the last pass.
    pub timers_at_us: u64,
    /// Whether the rate kept the last pass from looking for events.
    rate_used_up: bool,
    /// The event that a plugin failed on. It stops the search only when it is the next in line.
    failure: Option<(u64, Halt)>,
}

impl<'a> Search<'a> {
    pub async fn new(
        cx: &'a Context,
        seeker: Seeker,
        rate: Option<Rate>,
        default_lease_ms: u64,
    ) -> Flow<Self> {
        let Seeker { worker, group, filter, mut start, terms } = seeker;
        limits::name("worker", worker.as_bytes())?;
        let group = group_name(group)?;
        let policy = Policy::new(terms, default_lease_ms)?;
        let rate = rate.map(Rate::checked).transpose()?;
        let criteria = Criteria::new(&filter)?;
        if let Some(given) = start {
            start = Some(pinned(cx, given).await?);
        }
        let matcher = Matcher::load(cx, criteria, filter.skip_plugin_errors).await?;
        let setbacks = cx.store.setbacks();
        let seeking = Seeking { rate, start, setbacks, ..Seeking::new(worker, policy, matcher) };
        let save_at_us = cx.after_ms(IDLE_SAVE_MS);
        Ok(Search {
            cx,
            group,
            seeking,
            peeks: false,
            last_group: None,
            unsaved: false,
            save_at_us,
            timers_at_us: 0,
            rate_used_up: false,
            failure: None,
        })
    }

    /// Leases up to `count` events. If it finds none, a lease or a timer falls due at the returned
    /// time, or the rate allows more, and no commit will announce that.
    pub async fn find(&mut self, count: usize) -> Flow<(Leased, u64)> {
        let cx = self.cx;
        let mut locked = cx.memory.found_work.get() && !self.peeks;
        let mut resume = Resume::default();
        loop {
            let mut outcome = if locked {
                let body = |txn: &mut Txn, group: &mut Group| {
                    let outcome = pass(&self.seeking, txn, group, count, resume)?;
                    if self.peeks && !outcome.leased.claims.is_empty() {
                        txn.discard();
                    }
                    Ok(outcome)
                };
                Group::update(cx, &self.group, Access::Create, PLAN, body).await?
            } else if let Some(outcome) = self.try_out(count, resume).await? {
                outcome
            } else {
                locked = true;
                continue;
            };
            self.learn(&mut outcome, locked, count);
            // This counts from the pass, as a warning can take long to write.
            let due_at_us = match outcome.next {
                Next::Done { due_in_ms } => cx.after_maybe(due_in_ms).min(self.timers_at_us),
                _ => u64::MAX,
            };
            for warning in outcome.warnings {
                cx.warn(warning).await;
            }
            resume = outcome.resume;
            match outcome.next {
                Next::Done { .. } => return Ok((outcome.leased, due_at_us)),
                Next::FireTimers => {
                    timer::fire_due(cx).await?;
                    resume = Resume::after_timers();
                }
                Next::Judge(events) => self.judge(&events).await?,
                Next::More if locked => cx.pause_for_writers().await?,
                Next::More => cx.yield_now().await?,
            }
            locked &= outcome.unsaved.is_urgent();
        }
    }

    /// A pass that only reads. None if it must be repeated under the lock.
    async fn try_out(&mut self, count: usize, resume: Resume) -> Flow<Option<Outcome>> {
        let cx = self.cx;
        // A real claim needs the lock as soon as there is one event.
        let count = if self.peeks { count } else { 1 };
        let key = Group::key(&self.group);
        let reads = PLAN.reads(&self.group);
        let name = self.group.clone();
        let scope = Scope { group: Some(&name), records: &[&key, FEATURES_KEY], reads: &reads };
        let tried = cx.transact_in(Access::Read, scope, |txn| {
            let record = txn.get_record(&key)?;
            let mut group = match self.last_group.take() {
                Some((last, group)) if last == record => group,
                _ => Group::from_record(&self.group, record.as_deref())?,
            };
            if group.clock_stepped_back(txn) {
                return Ok(None);
            }
            let outcome = pass(&self.seeking, txn, &mut group, count, resume)?;
            self.seeking.rejected = outcome.rejected;
            if self.peeks && !outcome.leased.claims.is_empty() {
                return Ok(Some(Outcome { unsaved: Unsaved::Nothing, ..outcome }));
            }
            if group.changed || txn.has_changes() {
                return Ok(None);
            }
            self.last_group = Some((record, group));
            Ok(Some(outcome))
        });
        let may_save = cx.now_us() >= self.save_at_us;
        Ok(tried.await?.filter(|outcome| !outcome.unsaved.needs_lock(may_save)))
    }

    /// After `find` has found nothing: whether that is only because of the rate.
    pub async fn is_held_back(&mut self) -> Flow<bool> {
        if !self.rate_used_up {
            return Ok(false);
        }
        let rate = self.seeking.rate.take();
        let tried = self.cx.transact(Access::Read, |txn| {
            let mut group = Group::load(txn, &self.group)?;
            pass(&self.seeking, txn, &mut group, 1, Resume::after_timers())
        });
        let tried = tried.await;
        self.seeking.rate = rate;
        let outcome = tried?;
        Ok(!outcome.leased.claims.is_empty() || !matches!(outcome.next, Next::Done { .. }))
    }

    /// Keeps what a pass has found out, once its transaction has ended well.
    pub fn learn(&mut self, outcome: &mut Outcome, locked: bool, count: usize) {
        self.cx.memory.found_work.set(outcome.leased.claims.len() == count);
        self.seeking.start_checked = true;
        self.timers_at_us = self.cx.after_maybe(outcome.timer_in_ms);
        self.rate_used_up = outcome.rate_used_up;
        self.seeking.rejected = outcome.rejected;
        self.remember(outcome.rejected_retries.drain(..).map(|event| (event, false)));
        self.unsaved = !locked && outcome.unsaved.exists();
        if locked {
            self.save_at_us = self.cx.after_ms(IDLE_SAVE_MS);
        }
        let setbacks = self.cx.store.setbacks();
        if setbacks != self.seeking.setbacks {
            self.seeking.setbacks = setbacks;
            self.seeking.rejected = (0, 0);
            self.seeking.verdicts.clear();
        }
    }

    /// Saves how far the search has come, if the lock is free. Otherwise the next one reads more.
    pub fn save_at_exit(&self) {
        if self.unsaved {
            let intent = self.cx.intent(Access::Advance);
            let _ = Txn::run(&*self.cx.store, intent, Scope::default(), |txn| {
                let mut group = Group::load(txn, &self.group)?;
                pass(&self.seeking, txn, &mut group, 0, Resume::default())?;
                group.save_if_changed(txn);
                Ok(())
            });
        }
    }

    fn remember(&mut self, verdicts: impl ExactSizeIterator<Item = (u64, bool)>) {
        if verdicts.len() > 0 && self.seeking.verdicts.len() > VERDICTS_KEPT {
            self.seeking.verdicts.clear();
        }
        self.seeking.verdicts.extend(verdicts);
    }

    async fn judge(&mut self, events: &Page) -> Flow<()> {
        if let Some((_, failure)) =
            self.failure.take().filter(|(id, _)| events.id_at(0) == Some(*id))
        {
            return Err(failure);
        }
        let (verdicts, failure) = self.seeking.matcher.judge(self.cx, events, false).await;
        let failure = failure.filter(|halt| matches!(halt, Halt::Error(_)));
        self.failure = events.id_at(verdicts.len()).zip(failure);
        let ids: Vec<_> = events.rows().map(|row| row.id).collect();
        self.remember(ids.into_iter().zip(verdicts));
        self.cx.check()
    }
}
