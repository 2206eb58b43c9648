//! Lists claims, and gives them their JSON form.

use super::group::group_name;
use super::{DEFAULT_GROUP, Group, Unfinished, lease};
use crate::error::Flow;
use crate::json::{self, Object};
use crate::limits::{self, PAGE_EVENTS, POSITION_MAX};
use crate::task::{Access, Context};
use crate::wit::{Claim, ClaimState, Step, Value};

pub fn state_name(state: ClaimState) -> &'static str {
    match state {
        ClaimState::Held => "held",
        ClaimState::Waiting => "waiting",
        ClaimState::Free => "free",
        ClaimState::Done => "done",
        ClaimState::Dead => "dead",
    }
}

/// What the winner of a lease needs to know.
pub fn write_lease(line: &mut Object, claim: &Claim) {
    line.optional("token", claim.token);
    line.optional("expires_at", claim.due_at_ms.map(|ms| ms / 1000));
    line.number("attempt", claim.attempt);
}

pub fn write_claim(line: &mut Object, claim: &Claim) {
    line.number("event_id", claim.event);
    line.text("group", &claim.group);
    line.text("state", state_name(claim.state));
    if !claim.worker.is_empty() {
        line.text("worker_id", &claim.worker);
        line.number("claimed_at", claim.claimed_at_ms / 1000);
    }
    if let Some(token) = claim.token {
        line.number("token", token);
        line.number("attempt", claim.attempt);
    }
    if let Some(due_at_ms) = claim.due_at_ms {
        line.number(
            if claim.state == ClaimState::Held { "expires_at" } else { "retry_at" },
            due_at_ms / 1000,
        );
    }
    if let Some(error) = &claim.error {
        line.text("error", error);
    }
}

pub async fn send_claims(cx: &Context, claims: Vec<Claim>) -> Flow<()> {
    if claims.is_empty() {
        return cx.breathe().await;
    }
    if cx.typed() {
        return Ok(cx.send(Step::Value(Value::Claims(claims))).await?);
    }
    cx.write(claims.iter().flat_map(|claim| json::line(|line| write_claim(line, claim))).collect())
        .await
}

pub async fn list(
    cx: &Context,
    group: Option<String>,
    state: Option<ClaimState>,
    worker: Option<String>,
) -> Flow<()> {
    worker.iter().try_for_each(|worker| limits::name("worker", worker.as_bytes()))?;
    let only = group.map(|name| group_name(Some(name))).transpose()?;
    let wanted = |claim: &Claim| {
        state.is_none_or(|state| state == claim.state)
            && worker.as_ref().is_none_or(|name| *name == claim.worker)
    };
    let groups = cx.transact(Access::Read, |txn| {
        let mut groups = Group::all(txn)?;
        // Other programs claim in the default group without storing it.
        if let Err(index) = groups.binary_search_by(|group| group.name.as_str().cmp(DEFAULT_GROUP))
        {
            groups.insert(index, Group::load(txn, DEFAULT_GROUP)?);
        }
        groups.retain(|group| only.as_ref().is_none_or(|name| *name == group.name));
        Ok(groups)
    });
    for group in groups.await? {
        if state.is_some_and(|state| state != ClaimState::Done) {
            list_unfinished(cx, &group, wanted).await?;
            continue;
        }
        let mut after = 0;
        while after < POSITION_MAX {
            let page = cx.transact(Access::Read, |txn| {
                let (leases, complete) = group.claims(txn, after, POSITION_MAX, PAGE_EVENTS)?;
                Ok((
                    leases
                        .iter()
                        .map(|lease| lease::view(lease, txn.now_ms))
                        .filter(wanted)
                        .collect(),
                    complete,
                ))
            });
            let claims;
            (claims, after) = page.await?;
            send_claims(cx, claims).await?;
        }
    }
    Ok(())
}

/// Lists without passing the done leases, of which there may be millions.
async fn list_unfinished(cx: &Context, group: &Group, wanted: impl Fn(&Claim) -> bool) -> Flow<()> {
    let events = cx.transact(Access::Read, |txn| {
        let (mut leases, mut events) = (Unfinished::new(&group.name), Vec::new());
        while let Some(lease) = leases.next(txn)? {
            events.extend(wanted(&lease::view(&lease, txn.now_ms)).then_some(lease.event));
        }
        Ok(events)
    });
    let mut events = events.await?;
    events.sort_unstable();
    for events in events.chunks(PAGE_EVENTS as usize) {
        let claims = cx.transact(Access::Read, |txn| {
            let mut claims = Vec::new();
            for &event in events {
                let claim =
                    group.claim_on(txn, event)?.map(|lease| lease::view(&lease, txn.now_ms));
                claims.extend(claim.filter(&wanted));
            }
            Ok(claims)
        });
        send_claims(cx, claims.await?).await?;
    }
    Ok(())
}
