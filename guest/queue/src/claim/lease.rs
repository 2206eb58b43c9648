//! The life of one lease.
//!
//! A stored lease is `held` even after it lapses: lapsing writes nothing. `lease_ms` is 0 once its
//! holder has ended the attempt, and `token` is 0 for a plain claim and after a forced release.

use super::Group;
use crate::error::{Flow, Halt, conflict, refused};
use crate::limits::{self, DURATION_MAX_MS};
use crate::store::Txn;
use crate::wit::claims::Terms;
use crate::wit::{Claim, ClaimState, Lease, Query};

/// The due time of done and dead events. It fits a double, for hosts that have no wider number.
pub const NEVER_MS: u64 = (1 << 53) - 1;
const TOKEN_KEY: &str = "token";
const LAPSED: &str = "the lease lapsed";

/// Checked terms.
#[derive(Clone, Copy)]
pub struct Policy {
    pub lease_ms: u64,
    max_attempts: u32,
    backoff_ms: u64,
}

impl Policy {
    pub fn new(terms: Terms, default_lease_ms: u64) -> Flow<Self> {
        let max_attempts = terms.max_attempts.unwrap_or(limits::ATTEMPTS);
        limits::within("the most attempts", max_attempts.into(), 1, i32::MAX as u64)?;
        Ok(Policy {
            lease_ms: limits::period("the lease", terms.lease_ms.unwrap_or(default_lease_ms))?,
            max_attempts,
            backoff_ms: terms.backoff_ms.unwrap_or(limits::BACKOFF_MS).min(DURATION_MAX_MS),
        })
    }
}

/// A lease's state at a time.
pub fn standing(lease: &Lease, now_ms: u64) -> ClaimState {
    match lease.state {
        ClaimState::Held if lease.due_at_ms > now_ms => ClaimState::Held,
        ClaimState::Held if lease.attempt >= lease.max_attempts => ClaimState::Dead,
        ClaimState::Held => ClaimState::Waiting,
        state => state,
    }
}

/// Whether a new lease may replace this one.
pub fn claimable(lease: &Lease, now_ms: u64) -> bool {
    match standing(lease, now_ms) {
        ClaimState::Waiting => lease.due_at_ms <= now_ms,
        state => state == ClaimState::Free,
    }
}

/// A lease as callers see it.
pub fn view(lease: &Lease, now_ms: u64) -> Claim {
    let state = standing(lease, now_ms);
    Claim {
        event: lease.event,
        group: lease.group.clone(),
        state,
        worker: lease.worker.clone(),
        claimed_at_ms: lease.claimed_at_ms,
        token: Some(lease.token).filter(|&token| token != 0),
        attempt: lease.attempt,
        due_at_ms: matches!(state, ClaimState::Held | ClaimState::Waiting)
            .then_some(lease.due_at_ms),
        error: if state == lease.state { lease.error.clone() } else { Some(LAPSED.into()) },
    }
}

pub fn plain(group: &str, event: u64, worker: &str, now_ms: u64) -> Lease {
    Lease {
        group: group.into(),
        event,
        state: ClaimState::Done,
        worker: worker.into(),
        token: 0,
        attempt: 0,
        max_attempts: 0,
        backoff_ms: 0,
        lease_ms: 0,
        claimed_at_ms: now_ms,
        changed_at_ms: now_ms,
        due_at_ms: NEVER_MS,
        error: None,
    }
}

pub fn is_plain(lease: &Lease) -> bool {
    lease.state == ClaimState::Done && lease.token == 0
}

/// Begins an attempt on an event that has no claim, or a claimable `previous` one.
pub fn grant(
    txn: &mut Txn,
    group: &mut Group,
    event: u64,
    previous: Option<&Lease>,
    worker: &str,
    policy: Policy,
) -> Flow<Lease> {
    let token = txn.load::<u64>(TOKEN_KEY)?.unwrap_or(0) + 1;
    txn.save(TOKEN_KEY, &token);
    let lease = Lease {
        state: ClaimState::Held,
        token,
        attempt: previous.map_or(0, |lease| lease.attempt) + 1,
        max_attempts: policy.max_attempts,
        backoff_ms: policy.backoff_ms,
        lease_ms: policy.lease_ms,
        due_at_ms: txn.now_ms + policy.lease_ms,
        error: previous.and_then(|lease| view(lease, txn.now_ms).error),
        ..plain(&group.name, event, worker, txn.now_ms)
    };
    group.grant(txn, &lease);
    Ok(lease)
}

/// Writes down that a lease's last attempt has lapsed. Its token still works.
pub fn bury(txn: &mut Txn, group: &mut Group, lease: Lease) {
    let error = Some(LAPSED.into());
    group.put(txn, &Lease { state: ClaimState::Dead, due_at_ms: NEVER_MS, error, ..lease });
}

/// What the holder of a token can do.
#[derive(Clone)]
pub enum Action {
    Renew(Option<u64>),
    Done,
    Fail(Option<String>),
    Release,
}

/// Applies an action by the holder of `token`, and answers the lease as it then stands.
pub fn act(
    txn: &mut Txn,
    group: &mut Group,
    event: u64,
    token: u64,
    action: &Action,
) -> Flow<Lease> {
    let Some(mut lease) =
        group.claim_on(txn, event)?.filter(|lease| token != 0 && lease.token == token)
    else {
        return Err(stale(txn, event, token)?);
    };
    let (was_free, running) = (lease.state == ClaimState::Free, lease.lease_ms != 0);
    match action {
        Action::Done if lease.state == ClaimState::Done => return Ok(lease),
        Action::Release if lease.state == ClaimState::Done => return Err(already_done(event)),
        _ if lease.state == ClaimState::Done => {
            return Err(conflict(
                format!("event {event} is done"),
                "nothing more is needed for it",
            ));
        }
        Action::Renew(_) if !running => {
            let message = format!("the attempt on event {event} with token {token} has ended");
            return Err(conflict(message, "claim the event again"));
        }
        Action::Fail(_) | Action::Release if !running => return Ok(lease),
        Action::Renew(lease_ms) => {
            lease.lease_ms = lease_ms.unwrap_or(lease.lease_ms);
            let due_at_ms = txn.now_ms + lease.lease_ms;
            if due_at_ms < lease.due_at_ms {
                txn.wake();
            }
            (lease.state, lease.due_at_ms) = (ClaimState::Held, due_at_ms);
        }
        Action::Done => {
            (lease.state, lease.due_at_ms, lease.lease_ms) = (ClaimState::Done, NEVER_MS, 0)
        }
        Action::Fail(error) => {
            let doubled = 1u64.checked_shl(lease.attempt.saturating_sub(1)).unwrap_or(u64::MAX);
            let backoff_ms = lease.backoff_ms.saturating_mul(doubled).min(DURATION_MAX_MS);
            (lease.state, lease.due_at_ms) = match lease.attempt >= lease.max_attempts {
                true => (ClaimState::Dead, NEVER_MS),
                false => (ClaimState::Waiting, txn.now_ms + backoff_ms),
            };
            (lease.error, lease.lease_ms) = (error.as_deref().map(storable_error), 0);
            txn.wake();
        }
        Action::Release => {
            return Ok(free(
                txn,
                group,
                Lease { attempt: lease.attempt.saturating_sub(1), ..lease },
            ));
        }
    }
    lease.changed_at_ms = txn.now_ms;
    if was_free {
        group.grant(txn, &lease)
    } else {
        group.put(txn, &lease)
    }
    Ok(lease)
}

/// Makes an event claimable at once.
pub fn free(txn: &mut Txn, group: &mut Group, lease: Lease) -> Lease {
    let now_ms = txn.now_ms;
    let lease = Lease {
        state: ClaimState::Free,
        lease_ms: 0,
        changed_at_ms: now_ms,
        due_at_ms: now_ms,
        ..lease
    };
    // A freed plain claim needs a row only to be found by a position that has passed it.
    let passed =
        group.positions.iter().any(|at| at.start < lease.event && lease.event <= at.position);
    if lease.max_attempts == 0 && !passed {
        group.erase(txn, lease.event);
    } else {
        group.put(txn, &lease);
    }
    txn.wake();
    lease
}

fn storable_error(text: &str) -> String {
    let text = text.replace('\0', "\u{fffd}");
    text[..text.floor_char_boundary(limits::ERROR_BYTES)].into()
}

fn stale(txn: &Txn, event: u64, token: u64) -> Flow<Halt> {
    let cause = if event <= txn.read(&Query::bounds())?.pruned {
        "the event was pruned"
    } else {
        "the event was claimed again, or was never leased with it in this group"
    };
    Ok(conflict(
        format!("token {token} does not hold event {event}: {cause}"),
        "stop working on it; `evq claims` shows who has it",
    ))
}

pub fn already_done(event: u64) -> Halt {
    refused(
        format!("event {event} is done, and done is for good"),
        "push a new event to run it again",
    )
}
