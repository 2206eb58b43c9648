//! Reads that keep no state: `list` and `tail`.

use crate::error::Flow;
use crate::filter::Sieve;
use crate::limits;
use crate::output::list_event;
use crate::reader::Reader;
use crate::shelbi::View;
use crate::task::{Access, Context};
use crate::wit::log::{ListRequest, TailRequest};

pub async fn list(cx: &Context, request: ListRequest) -> Flow<()> {
    let deadline_us = cx.after_ms(request.wait_ms);
    let after = limits::position("the position", request.after)?;
    let sieve = Sieve::open(cx, &request.filter).await?;
    let limit = request.last.unwrap_or(limits::or_all(request.limit.unwrap_or(limits::LIST_LIMIT)));
    let mut reader = Reader::new(cx, &sieve, after);
    let sent = loop {
        if let Some(count) = request.last {
            reader.skip_to_last(count).await?;
        }
        let sent = send_round(cx, &mut reader, limit).await?;
        if sent > 0 || cx.now_us() >= deadline_us {
            break sent;
        }
        cx.await_commit(deadline_us).await?;
        reader.new_round();
    };
    if request.limit.or(request.last).is_none() && sent == limit && reader.has_more().await? {
        let position = reader.position;
        cx.warn(format!(
            "stopped at {limit} events; go on with --since {position}, or use --limit 0"
        ))
        .await;
    }
    Ok(())
}

pub async fn tail(cx: &Context, request: TailRequest) -> Flow<()> {
    let mut sieve = Sieve::open(cx, &request.filter).await?;
    if let Some(log) = cx.store.text_log() {
        log.set_view(View::Lines);
    }
    if request.follow {
        cx.follow(None);
    }
    if let Some(within_ms) = request.within_ms {
        let now_ms = cx.transact(Access::Read, |txn| Ok(txn.now_ms)).await?;
        sieve.not_before_ms = Some(now_ms.saturating_sub(within_ms));
    }
    let mut reader = Reader::new(cx, &sieve, 0);
    match sieve.not_before_ms {
        Some(cutoff_ms) => reader.skip_to_time(cutoff_ms).await?,
        None => reader.skip_to_last(request.last.unwrap_or(limits::TAIL_LINES)).await?,
    }
    send_round(cx, &mut reader, u64::MAX).await?;
    if !request.follow {
        return Ok(());
    }
    // What is new is shown whatever its time.
    let position = reader.position;
    sieve.not_before_ms = None;
    let mut reader = Reader::new(cx, &sieve, position);
    loop {
        send_round(cx, &mut reader, u64::MAX).await?;
        cx.await_commit(u64::MAX).await?;
        reader.new_round();
    }
}

async fn send_round(cx: &Context, reader: &mut Reader<'_>, limit: u64) -> Flow<u64> {
    let mut sent = 0;
    while let Some(events) = reader.next(limit - sent).await? {
        cx.send_events(&events, list_event).await?;
        sent += events.len() as u64;
    }
    Ok(sent)
}
