//! What may be deleted from the start of the log.

use crate::claim::Group;
use crate::consumer::{kind_name, survey};
use crate::error::{Flow, quoted, refused};
use crate::filter::{Sieve, time_ms};
use crate::limits::PAGE_EVENTS;
use crate::reader::Reader;
use crate::store::Txn;
use crate::task::{Access, Context};
use crate::wit::upkeep::{PruneRequest, Retention};
use crate::wit::{Change, ConsumerKind, Holder, Pruned, Query, Value};

/// The pause between transactions, in which other writers get the lock.
const PAUSE_MS: u64 = 2;
/// Pages deleted in one transaction.
const PAGES_AT_ONCE: usize = 4;

pub async fn prune(cx: &Context, request: PruneRequest) -> Flow<()> {
    if cx.store.text_log().is_some() {
        return Err(refused(
            "this is shelbi's log, which evq never writes",
            "shelbi rotates it by itself",
        ));
    }
    let (now_ms, bounds) =
        cx.transact(Access::Read, |txn| Ok((txn.now_ms, txn.read(&Query::bounds())?))).await?;
    let mut plan = Plan { through: bounds.end, before_ms: u64::MAX, force: request.force };
    match request.keep {
        Retention::WithinMs(age_ms) => plan.before_ms = now_ms.saturating_sub(age_ms),
        Retention::Last(count) => {
            let sieve = Sieve::default();
            let mut reader = Reader::new(cx, &sieve, 0);
            reader.skip_to_last(count).await?;
            plan.through = reader.position;
        }
    }

    let mut report = Pruned { events: 0, through: bounds.pruned, held_by: Vec::new() };
    let access = if request.dry_run { Access::Read } else { Access::Update };
    loop {
        let cut = cx.transact(access, |txn| {
            let cut = plan.next_cut(txn, report.through)?;
            if cut.events > 0 && !request.dry_run {
                txn.change(Change::Prune(cut.through));
            }
            Ok(cut)
        });
        let cut = cut.await?;
        report = Pruned { events: report.events + cut.events, ..cut };
        if cut.events == 0 {
            break;
        }
        cx.sleep(cx.after_ms(if request.dry_run { 0 } else { PAUSE_MS })).await?;
    }
    if request.vacuum && !request.dry_run {
        cx.retry(|| Ok(cx.store.vacuum()?)).await?;
    }
    if let Some(holder) = report.held_by.first() {
        let filter = cx.transact(Access::Read, |txn| lagging_filter(txn, holder)).await?;
        cx.warn(format!(
            "the {} {}{filter} has not finished the events after {}; see `evq status` and `evq forget`, or use --force",
            kind_name(holder.kind),
            quoted(&holder.name),
            holder.position
        ))
        .await;
    }
    cx.answer(report, Value::Pruned, |line, report| {
        line.number("pruned", report.events);
        line.number("through", report.through);
        line.objects("held_by", &report.held_by, |line, holder| {
            line.text("kind", kind_name(holder.kind));
            line.text("name", &holder.name);
            line.number("position", holder.position);
        });
        if request.dry_run {
            line.flag("dry_run", true);
        }
    })
    .await
}

/// Words for the filter that keeps a group back, where it has several.
fn lagging_filter(txn: &Txn, holder: &Holder) -> Flow<String> {
    let positions = match holder.kind {
        ConsumerKind::Group => Group::load(txn, &holder.name)?.positions,
        _ => Vec::new(),
    };
    let last = positions.iter().find(|at| positions.len() > 1 && at.position == holder.position);
    Ok(last.map(|at| format!(", with {},", at.filter.describe())).unwrap_or_default())
}

/// The prefix that the user wants gone.
struct Plan {
    through: u64,
    before_ms: u64,
    force: bool,
}

impl Plan {
    /// The next stretch after `after` that can go now, and who holds back the event after that.
    fn next_cut(&self, txn: &Txn, after: u64) -> Flow<Pruned> {
        let bounds = txn.read(&Query::bounds())?;
        let consumers = if self.force { Vec::new() } else { survey(txn, bounds.end)? };
        let free_through =
            consumers.iter().map(|(_, finished)| *finished).min().unwrap_or(u64::MAX);
        let mut cut = Pruned { events: 0, through: after.max(bounds.pruned), held_by: Vec::new() };
        let (mut position, mut pages) = (cut.through, 0);
        while pages < PAGES_AT_ONCE && position < self.through.min(bounds.end) {
            let scan =
                txn.read(&Query { through: self.through, ..Query::after(position, PAGE_EVENTS) })?;
            for row in scan.events.rows() {
                if time_ms(&row) > self.before_ms {
                    return Ok(cut);
                }
                if row.id > free_through {
                    let holders = consumers.into_iter().filter(|(_, finished)| *finished < row.id);
                    let holder = |(consumer, position): (crate::wit::Consumer, u64)| Holder {
                        kind: consumer.kind,
                        name: consumer.name,
                        position,
                    };
                    return Ok(Pruned { held_by: holders.map(holder).collect(), ..cut });
                }
                (cut.events, cut.through) = (cut.events + 1, row.id);
            }
            // A scan may stop early with no events, which does not mean that none follow.
            pages += usize::from(!scan.events.is_empty());
            position = scan.reached;
        }
        Ok(cut)
    }
}
