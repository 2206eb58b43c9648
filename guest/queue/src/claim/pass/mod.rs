//! One transaction of a search: a bounded look at the retries that are due, and then at new events.

mod dry_run;
mod heads;
mod new_events;
mod position;
mod priorities;
mod retries;
mod turns;

use std::collections::{BTreeMap, BTreeSet};

use super::group::Group;
use super::lane::{self, Lanes};
use super::lease::{self, Claimable, Policy};
use super::rate::Rate;
use super::tokens;
use crate::cause::Links;
use crate::details::{self, Descriptions, Details, DetailsById};
use crate::error::Flow;
use crate::features::Features;
use crate::filter::{Candidates, Matcher};
use crate::limits::CLAIM_BATCH_BYTES;
use crate::page::Row;
use crate::store::Txn;
use crate::timer;
use crate::wit::{Claim, Lease, Page, Start};
pub use dry_run::{Blocker, Verdict, dry_run};
use turns::NewTurns;

/// What a worker looks for, and what it has learnt that stays true whatever others do.
pub struct Seeking {
    pub worker: String,
    pub policy: Policy,
    pub rate: Option<Rate>,
    pub matcher: Matcher,
    pub start: Option<Start>,
    /// Whether `start` has been applied, or found to come too late.
    pub start_checked: bool,
    /// Whether each of these events matches.
    pub verdicts: BTreeMap<u64, bool>,
    /// The filter rejects every event after the first of these positions and up to the second.
    pub rejected: (u64, u64),
    /// The store's count of setbacks, for which those two hold. After one, other events may have the ids.
    pub setbacks: u32,
    /// The token of each event that the worker is still running, by event.
    pub running: BTreeMap<u64, u64>,
}

impl Seeking {
    pub fn new(worker: String, policy: Policy, matcher: Matcher) -> Self {
        Seeking {
            worker,
            policy,
            rate: None,
            matcher,
            start: None,
            start_checked: false,
            verdicts: BTreeMap::new(),
            rejected: (0, 0),
            setbacks: 0,
            running: BTreeMap::new(),
        }
    }

    /// The verdict on an event that has passed all but the plugins, if it is known.
    fn verdict(&self, event: u64) -> Option<bool> {
        if self.matcher.has_plugins() { self.verdicts.get(&event).copied() } else { Some(true) }
    }
}

/// Where the next pass of the same search goes on.
#[derive(Clone, Copy, Default)]
pub struct Resume {
    /// The due time and event of the last retry that was looked at.
    retries_after: Option<(u64, u64)>,
    /// Where the log ended at the first pass. It may grow faster than it is searched.
    goal: Option<u64>,
    /// Whether the search has fired timers. Any that fall due later are left for the next.
    timers_fired: bool,
}

impl Resume {
    pub fn after_timers() -> Self {
        Resume { timers_fired: true, ..Resume::default() }
    }
}

/// New leases and their events, both in the order of claiming.
pub struct Leased {
    pub claims: Vec<Claim>,
    pub events: Page,
}

/// What the search is to do after a pass.
pub enum Next {
    /// It is over. If it found nothing, a lease falls due after this long.
    Done { due_in_ms: Option<u64> },
    /// The plugins must judge these first, which cannot happen in a transaction.
    Judge(Page),
    /// Timers are due, and their events may come before all others.
    FireTimers,
    /// There is more to look at.
    More,
}

/// How much a pass has gained on the stored position. One that only reads leaves that unsaved.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unsaved {
    #[default]
    Nothing,
    /// Only what prune and status can pass over by themselves.
    Little,
    /// It holds a prune back, or would cost the next worker time.
    Notable,
    /// Each further look would cost more, or a warning would come again.
    Urgent,
}

impl Unsaved {
    pub fn exists(self) -> bool {
        self > Unsaved::Nothing
    }

    pub fn is_urgent(self) -> bool {
        self == Unsaved::Urgent
    }

    /// `may_save` says that the position has not been saved for some time.
    pub fn needs_lock(self, may_save: bool) -> bool {
        self.is_urgent() || self == Unsaved::Notable && may_save
    }
}

pub struct Outcome {
    pub leased: Leased,
    pub next: Next,
    pub resume: Resume,
    pub warnings: Vec<String>,
    pub unsaved: Unsaved,
    /// The new value of `Seeking::rejected`.
    pub rejected: (u64, u64),
    /// Rejected retries that the next pass need not read again.
    pub rejected_retries: Vec<u64>,
    /// How long until the next timer is due.
    pub timer_in_ms: Option<u64>,
    pub rate_used_up: bool,
}

impl Outcome {
    fn new(seeking: &Seeking, resume: Resume, timer_in_ms: Option<u64>) -> Self {
        Outcome {
            leased: Leased { claims: Vec::new(), events: Page::empty() },
            next: Next::Done { due_in_ms: None },
            resume,
            warnings: Vec::new(),
            unsaved: Unsaved::Nothing,
            rejected: seeking.rejected,
            rejected_retries: Vec::new(),
            timer_in_ms,
            rate_used_up: false,
        }
    }
}

struct Pass<'p, 't> {
    seeking: &'p Seeking,
    txn: &'p mut Txn<'t>,
    group: &'p mut Group,
    features: Features,
    count: usize,
    /// Which of the group's positions is this filter's.
    index: usize,
    /// Its `position`, `by_priority` and `rejected_retries`, as the pass moves them.
    position: u64,
    by_priority: BTreeMap<u8, u64>,
    retries_passed: Option<(u64, u64)>,
    /// The details of the events that it has looked at, and the lanes of those.
    details: DetailsById,
    lanes: Option<Lanes>,
    new_turns: NewTurns,
    /// The events to lease. Their rows are in `outcome.leased.events`.
    chosen: Vec<Claimable>,
    /// Those of them that lie past `position`, where the walk of the log may meet them again.
    chosen_early: BTreeSet<u64>,
    outcome: Outcome,
}

/// Leases up to `count` events. With a count of 0 it only moves a position that exists.
pub fn pass(
    seeking: &Seeking,
    txn: &mut Txn,
    group: &mut Group,
    count: usize,
    resume: Resume,
) -> Flow<Outcome> {
    if txn.store.setbacks() != seeking.setbacks {
        return Ok(Outcome { next: Next::More, ..Outcome::new(seeking, Resume::default(), None) });
    }
    let features = Features::load(txn)?;
    let mut outcome = Outcome::new(seeking, resume, timer::due_in_ms(txn, &features)?);
    let index = match position::find(seeking, txn, group, &mut outcome.warnings)? {
        Some(index) => index,
        None if count == 0 => return Ok(outcome),
        None => position::add(seeking, txn, group, &mut outcome.warnings)?,
    };
    if count > 0 && outcome.timer_in_ms == Some(0) && !resume.timers_fired {
        return Ok(Outcome { next: Next::FireTimers, ..outcome });
    }
    let rate = seeking.rate.filter(|_| count > 0);
    let allowance = rate.map(|rate| rate.allowance(txn, group, count)).transpose()?;
    if let Some(used_up) = allowance.as_ref().filter(|allowance| allowance.count == 0) {
        let next = Next::Done { due_in_ms: Some(used_up.wait_ms) };
        return Ok(Outcome { next, rate_used_up: true, ..outcome });
    }
    lane::free_after_finished(txn, group)?;
    let count = allowance.as_ref().map_or(count, |allowance| allowance.count);
    let mut pass = Pass::new(seeking, txn, group, features, index, count, outcome);
    pass.run()?;
    if let Some(allowance) = allowance {
        allowance.spend(pass.txn, pass.outcome.leased.claims.len());
    }
    Ok(pass.outcome)
}

impl<'p, 't> Pass<'p, 't> {
    fn new(
        seeking: &'p Seeking,
        txn: &'p mut Txn<'t>,
        group: &'p mut Group,
        features: Features,
        index: usize,
        count: usize,
        outcome: Outcome,
    ) -> Self {
        Pass {
            position: group.shared_position(index),
            by_priority: group.positions[index].by_priority.clone(),
            retries_passed: group.positions[index].rejected_retries,
            details: DetailsById::new(),
            lanes: features.lanes.then(|| Lanes::new(group)),
            new_turns: NewTurns::new(),
            chosen: Vec::new(),
            chosen_early: BTreeSet::new(),
            seeking,
            txn,
            group,
            features,
            index,
            count,
            outcome,
        }
    }

    fn run(&mut self) -> Flow<()> {
        let mut walked = true;
        if self.count == 0 {
            self.pass_known_retries()?;
            self.look_at_new_events()?;
        } else if self.look_at_retries()? {
            walked = self.room() > 0;
            self.look_at_new_events()?;
        }
        self.lease_chosen()?;
        self.save_new_turns();
        if self.lanes.as_mut().is_some_and(|lanes| lanes.save(self.txn)) {
            self.note_unsaved(Unsaved::Urgent);
        }
        if self.txn.writing {
            if !walked && !self.by_priority.is_empty() {
                self.catch_up()?;
            }
            self.save_position();
        }
        Ok(())
    }

    /// Moves the position over the events that were claimed ahead of it for their priority. If such
    /// events never run out, nothing else would.
    fn catch_up(&mut self) -> Flow<()> {
        self.count = 0;
        self.look_at_new_events()?;
        self.outcome.next = Next::Done { due_in_ms: None };
        Ok(())
    }

    /// Reads the details of these ascending events, and their lanes.
    fn read_details(&mut self, events: &[u64]) -> Flow<()> {
        if !self.features.reorders() || events.is_empty() || self.count == 0 {
            return Ok(());
        }
        let details = details::of(self.txn, events)?;
        if let Some(lanes) = &mut self.lanes {
            let names = details.values().filter_map(Details::full_lane);
            lanes.read_with_holders(self.txn, self.group, names)?;
        }
        self.details.extend(details);
        Ok(())
    }

    fn priority_of(&self, event: u64) -> u8 {
        self.details.get(&event).map_or(0, |details| details.priority)
    }

    /// How far the filter has come among the events of a priority.
    fn position_at(&self, priority: u8) -> u64 {
        self.by_priority.get(&priority).map_or(self.position, |&at| at.max(self.position))
    }

    /// Whether no walk will meet an event again. Its details must have been read.
    fn has_passed(&self, event: u64) -> bool {
        event <= self.position_at(self.priority_of(event))
    }

    /// How many more events it may choose.
    fn room(&self) -> usize {
        match self.outcome.leased.events.text.len() {
            CLAIM_BATCH_BYTES.. => 0,
            _ => self.count - self.chosen.len(),
        }
    }

    fn choose(&mut self, row: &Row, among: &Candidates, previous: Option<Lease>) {
        debug_assert!(self.room() > 0);
        debug_assert!(
            self.features.reorders() || self.outcome.leased.events.last_id() < Some(row.id),
            "oldest first"
        );
        let warnings = among.warnings.iter().filter(|(event, _)| *event == row.id);
        self.outcome.warnings.extend(warnings.map(|(_, warning)| warning.clone()));
        self.outcome.leased.events.push(row);
        if self.priority_of(row.id) > 0 && row.id > self.position {
            self.chosen_early.insert(row.id);
        }
        self.chosen.push(Claimable { event: row.id, previous });
    }

    fn note_unsaved(&mut self, unsaved: Unsaved) {
        self.outcome.unsaved = self.outcome.unsaved.max(unsaved);
    }

    fn describe_chosen(&mut self) -> Flow<()> {
        let mut descriptions = Descriptions::default();
        if self.features.causes {
            descriptions.links = Links::of(self.txn, self.chosen.iter().map(|it| it.event))?;
        }
        std::mem::swap(&mut descriptions.details, &mut self.details);
        let events = std::mem::replace(&mut self.outcome.leased.events, Page::empty());
        self.outcome.leased.events = descriptions.added_to(events);
        self.details = descriptions.details;
        Ok(())
    }

    fn lease_chosen(&mut self) -> Flow<()> {
        if self.chosen.is_empty() {
            return Ok(());
        }
        self.describe_chosen()?;
        let Seeking { worker, policy, .. } = self.seeking;
        let first_token = tokens::draw(self.txn, self.group, &self.chosen)?;
        for (token, claimable) in (first_token..).zip(self.chosen.drain(..)) {
            let lease = lease::grant(self.txn, self.group, claimable, token, worker, *policy);
            self.outcome.leased.claims.push(lease::view(&lease, self.txn.now_ms));
        }
        self.outcome.next = Next::Done { due_in_ms: None };
        Ok(())
    }

    fn save_position(&mut self) {
        let stored = &mut self.group.positions[self.index];
        self.by_priority.retain(|_, at| *at > self.position);
        self.group.changed |= self.by_priority != stored.by_priority;
        stored.by_priority = std::mem::take(&mut self.by_priority);
        debug_assert!(
            self.position >= stored.position && self.retries_passed >= stored.rejected_retries
        );
        let passed_retries = self.retries_passed != stored.rejected_retries;
        self.group.changed |= passed_retries || self.position != stored.position;
        stored.position = self.position;
        stored.rejected_retries = self.retries_passed;
        if passed_retries {
            self.group.note_time(self.txn);
        }
    }
}
