//! `claim --next`: leases the first free events that match a filter.

use serde::Serialize;

use super::lines::OutcomeLine;
use super::pass::Leased;
use super::rate::Rate;
use super::search::Search;
use crate::error::Flow;
use crate::json;
use crate::limits::{self, CLAIM_BATCH_EVENTS};
use crate::output::{buffer_for, list_event};
use crate::task::Context;
use crate::wit::claims::Seeker;
use crate::wit::{ClaimOutcome, Value};

/// The `claim-next` request of the WIT.
#[derive(Clone)]
pub struct ClaimNext {
    seeker: Seeker,
    pub count: u32,
    pub wait_ms: u64,
    pub rate: Option<Rate>,
    pub peek: bool,
}

impl ClaimNext {
    pub fn new(seeker: Seeker) -> Self {
        ClaimNext { seeker, count: 1, wait_ms: 0, rate: None, peek: false }
    }

    pub async fn run(self, cx: &Context) -> Flow<()> {
        let peek = self.peek;
        let leased = self.lease(cx).await?;
        if peek {
            return cx.write_regardless(peeked_lines(&leased)).await;
        }
        if !cx.typed() {
            return cx.write(lines(&leased)).await;
        }
        cx.send_value(Value::Events(cx.as_wanted(leased.events))).await?;
        cx.send_value(Value::Claims(leased.claims)).await
    }

    async fn lease(self, cx: &Context) -> Flow<Leased> {
        let count = limits::within("the count", self.count.into(), 1, CLAIM_BATCH_EVENTS.into())?;
        let deadline_us = cx.after_ms(self.wait_ms);
        let mut search = Search::new(cx, self.seeker, self.rate, limits::NEXT_LEASE_MS).await?;
        search.peeks = self.peek;
        loop {
            let (leased, due_at_us) = search.find(count as usize).await?;
            if !leased.claims.is_empty() {
                return Ok(leased);
            }
            if cx.now_us() >= deadline_us {
                if search.is_held_back().await? {
                    let wait_s = due_at_us.saturating_sub(cx.now_us()).div_ceil(1_000_000);
                    cx.warn(format!("the rate is used up; try again in {wait_s} s, or use --wait"))
                        .await;
                }
                search.save_at_exit();
                return Ok(leased);
            }
            cx.await_commit(due_at_us.min(deadline_us)).await?;
        }
    }
}

/// `claims.claim-next`, whose typed result has room for one lease.
pub async fn claim_next(cx: &Context, seeker: Seeker, wait_ms: u64) -> Flow<()> {
    let mut leased = ClaimNext { wait_ms, ..ClaimNext::new(seeker) }.lease(cx).await?;
    if !cx.typed() {
        return cx.write(lines(&leased)).await;
    }
    let claim = leased.claims.pop();
    let event = claim.is_some().then(|| cx.as_wanted(leased.events));
    let outcome = ClaimOutcome { claimed: claim.is_some(), pruned: false, claim, event };
    cx.send_value(Value::ClaimOutcome(outcome)).await
}

fn peeked_lines(leased: &Leased) -> Vec<u8> {
    #[derive(Serialize)]
    struct Line {
        event_id: u64,
        timestamp: i64,
        attempt: u32,
    }
    let pairs = leased.claims.iter().zip(leased.events.rows());
    let lines = pairs.flat_map(|(claim, row)| {
        json::line(&Line { event_id: row.id, timestamp: row.seconds, attempt: claim.attempt })
    });
    lines.collect()
}

fn lines(leased: &Leased) -> Vec<u8> {
    if leased.claims.is_empty() {
        return json::line(&OutcomeLine::default());
    }
    let mut out = buffer_for(&leased.events);
    for (claim, row) in leased.claims.iter().zip(leased.events.rows()) {
        json::line_with(&mut out, &OutcomeLine::won(claim), "event", |out| list_event(out, &row));
    }
    out
}
