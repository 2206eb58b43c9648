//! A group's stored state, and its rows for single events.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::lease::{NEVER_MS, plain};
use crate::error::Flow;
use crate::filter::Criteria;
use crate::limits::{self, CLOCK_STEP_MS};
use crate::store::{Txn, decode};
use crate::task::{Access, Context};
use crate::wit::{Change, ClaimState, Lease, Mark};

/// The group whose claims other programs share, through marks.
pub const DEFAULT_GROUP: &str = "default";
const KEY_PREFIX: &str = "group/";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Group {
    #[serde(skip)]
    pub name: String,
    /// The latest time written into a lease. A clock behind it was stepped back.
    clock_ms: u64,
    pub positions: Vec<Position>,
    #[serde(skip)]
    pub changed: bool,
}

/// How far a group has come with one filter.
#[derive(Clone, Serialize, Deserialize)]
pub struct Position {
    pub filter: Criteria,
    pub start: u64,
    /// Whether somebody asked for that start.
    pub chosen: bool,
    /// Every matching event after `start` and up to here has a lease or a claim.
    pub position: u64,
}

pub fn group_name(given: Option<String>) -> Flow<String> {
    let name = given.unwrap_or_else(|| DEFAULT_GROUP.into());
    limits::name("group", name.as_bytes())?;
    Ok(name)
}

impl Group {
    pub fn key(name: &str) -> String {
        format!("{KEY_PREFIX}{name}")
    }

    pub fn load(txn: &Txn, name: &str) -> Flow<Self> {
        let stored = txn.load::<Group>(&Self::key(name))?;
        Ok(stored.unwrap_or_default().named(name))
    }

    /// Every stored group, by name.
    pub fn all(txn: &Txn) -> Flow<Vec<Self>> {
        let mut groups = Vec::new();
        for entry in txn.records(KEY_PREFIX)? {
            groups.push(
                decode::<Group>(&entry.key, &entry.value)?.named(&entry.key[KEY_PREFIX.len()..]),
            );
        }
        groups.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(groups)
    }

    fn named(mut self, name: &str) -> Self {
        self.name = name.into();
        self.share_progress();
        self
    }

    /// What a wider filter has dealt with, a narrower one need not look at.
    pub fn share_progress(&mut self) {
        for index in 0..self.positions.len() {
            let own = &self.positions[index];
            let wider =
                |other: &&Position| other.start <= own.position && other.filter.covers(&own.filter);
            let furthest = self.positions.iter().filter(wider).map(|other| other.position).max();
            self.positions[index].position = own.position.max(furthest.unwrap_or(0));
        }
    }

    /// Runs `body` on the group in a writing transaction.
    pub async fn update<T>(
        cx: &Context,
        name: &str,
        access: Access,
        mut body: impl FnMut(&mut Txn, &mut Group) -> Flow<T>,
    ) -> Flow<T> {
        loop {
            let attempt = cx.transact(access, |txn| {
                let mut group = Group::load(txn, name)?;
                let stepped_back = txn.now_ms + CLOCK_STEP_MS < group.clock_ms;
                let result = if stepped_back {
                    group.rebase(txn).map(|()| None)
                } else {
                    body(txn, &mut group).map(Some)
                };
                if group.changed {
                    txn.save(&Self::key(name), &group);
                }
                result
            });
            if let Some(result) = attempt.await? {
                return Ok(result);
            }
        }
    }

    /// Restarts the waits that began in what is now the future, so none lasts longer than meant.
    fn rebase(&mut self, txn: &mut Txn) -> Flow<()> {
        let mut leases = Unfinished::new(&self.name);
        while let Some(mut lease) = leases.next(txn)?.filter(|lease| lease.due_at_ms != NEVER_MS) {
            if let Some(ahead_ms) = lease.changed_at_ms.checked_sub(txn.now_ms) {
                lease.due_at_ms = lease.due_at_ms.saturating_sub(ahead_ms);
                lease.changed_at_ms = txn.now_ms;
                txn.change(Change::PutLease(lease));
            }
        }
        (self.clock_ms, self.changed) = (txn.now_ms, true);
        txn.wake();
        Ok(())
    }

    fn is_default(&self) -> bool {
        self.name == DEFAULT_GROUP
    }

    /// The first `limit` or so claims after a position, and the position up to which the answer
    /// is complete. Plain claims appear as done leases with no token.
    pub fn claims(
        &self,
        txn: &Txn,
        after: u64,
        through: u64,
        limit: u32,
    ) -> Flow<(Vec<Lease>, u64)> {
        let mut leases = txn.leases(&self.name, after, through, limit)?;
        let reach = |count: usize, last: Option<u64>| last.filter(|_| count == limit as usize);
        let mut complete =
            reach(leases.len(), leases.last().map(|lease| lease.event)).unwrap_or(through);
        // An event's own lease tells all, unless it is free: then another program may have claimed it.
        let decided =
            after + 1 == through && leases.iter().any(|lease| lease.state != ClaimState::Free);
        if self.is_default() && !decided {
            let marks = txn.marks(after, complete, limit)?;
            complete = reach(marks.len(), marks.last().map(|mark| mark.event)).unwrap_or(complete);
            leases.retain(|lease| lease.event <= complete);
            for mark in marks {
                let claim = || {
                    plain(
                        &self.name,
                        mark.event,
                        &mark.worker,
                        mark.claimed_at.saturating_mul(1000),
                    )
                };
                match leases.binary_search_by_key(&mark.event, |lease| lease.event) {
                    Ok(index) if leases[index].state == ClaimState::Free => leases[index] = claim(),
                    Ok(_) => {}
                    Err(index) => leases.insert(index, claim()),
                }
            }
        }
        Ok((leases, complete))
    }

    pub fn claim_on(&self, txn: &Txn, event: u64) -> Flow<Option<Lease>> {
        Ok(self.claims(txn, event - 1, event, 1)?.0.pop())
    }

    /// Stores a claim that was just won.
    pub fn grant(&mut self, txn: &mut Txn, lease: &Lease) {
        if self.is_default() {
            let (event, worker) = (lease.event, lease.worker.clone());
            txn.change(Change::PutMark(Mark {
                event,
                worker,
                claimed_at: lease.claimed_at_ms / 1000,
            }));
        }
        if self.is_default() && lease.token == 0 {
            txn.change(Change::DeleteLease((self.name.clone(), lease.event)));
        } else {
            self.put(txn, lease);
        }
    }

    /// Stores a change to a lease.
    pub fn put(&mut self, txn: &mut Txn, lease: &Lease) {
        txn.change(Change::PutLease(lease.clone()));
        if self.is_default() && lease.state == ClaimState::Free {
            txn.change(Change::DeleteMark(lease.event));
        }
        if lease.due_at_ms != NEVER_MS && txn.now_ms > self.clock_ms || self.clock_ms == 0 {
            (self.clock_ms, self.changed) = (txn.now_ms, true);
        }
    }

    /// Removes every trace of a claim.
    pub fn erase(&self, txn: &mut Txn, event: u64) {
        txn.change(Change::DeleteLease((self.name.clone(), event)));
        if self.is_default() {
            txn.change(Change::DeleteMark(event));
        }
    }
}

/// Walks a group's unfinished leases, soonest due first and dead ones last.
pub struct Unfinished {
    group: String,
    fetched: VecDeque<Lease>,
    /// Where the next fetch begins, unless the last one came up short.
    after: Option<(u64, u64)>,
    limit: u32,
}

impl Unfinished {
    pub fn new(group: &str) -> Self {
        // Mostly the first lease is not due, and ends the walk.
        Unfinished { group: group.into(), fetched: VecDeque::new(), after: Some((0, 0)), limit: 1 }
    }

    pub fn next(&mut self, txn: &Txn) -> Flow<Option<Lease>> {
        if let Some(after) = self.after.filter(|_| self.fetched.is_empty()) {
            self.fetched = txn.unfinished(&self.group, after, self.limit)?.into();
            let last = self.fetched.back().filter(|_| self.fetched.len() == self.limit as usize);
            self.after = last.map(|lease| (lease.due_at_ms, lease.event));
            self.limit = (self.limit * 8).min(1024);
        }
        Ok(self.fetched.pop_front())
    }
}
