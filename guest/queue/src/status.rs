//! A look at the whole queue that takes no longer on a long log.

use crate::consumer::{kind_name, survey};
use crate::error::Flow;
use crate::filter::time_ms;
use crate::json::{Object, write_array, write_number};
use crate::store::Txn;
use crate::task::{Access, Context};
use crate::wit::{Consumer, ConsumerKind, Query, Status, Value};

const SLOTS: usize = 12;
const SLOT_MS: u64 = 5 * 60_000;

pub async fn status(cx: &Context) -> Flow<()> {
    let status = cx.transact(Access::Read, |txn| {
        let bounds = txn.read(&Query::bounds())?;
        let oldest = txn.event_after(0)?.id_at(0);
        let mut history = History { txn, slots: vec![0; SLOTS] };
        if let Some(oldest) = oldest {
            let before = if txn.text_log().is_some() { bounds.pruned } else { oldest - 1 };
            let ends = (history.probe(before)?, history.probe(bounds.end - 1)?);
            history.count(before, bounds.end, ends)?;
        }
        Ok(Status {
            size_bytes: txn.size()?,
            oldest,
            end: bounds.end,
            pruned: bounds.pruned,
            last_hour: history.slots,
            consumers: survey(txn, bounds.end)?.into_iter().map(|(consumer, _)| consumer).collect(),
        })
    });
    cx.answer(status.await?, Value::Status, write_status).await
}

/// Finds how far the log grew in each slot of the last hour, by bisection.
struct History<'a> {
    txn: &'a Txn<'a>,
    slots: Vec<u64>,
}

impl History<'_> {
    /// How many slots ago the first event after a position came; `SLOTS` for anything older.
    fn probe(&self, after: u64) -> Flow<usize> {
        let at_ms =
            self.txn.event_after(after)?.rows().next().map_or(u64::MAX, |row| time_ms(&row));
        Ok((self.txn.now_ms.saturating_sub(at_ms) / SLOT_MS).min(SLOTS as u64) as usize)
    }

    /// Counts the positions in `(after, through]`, given the ages of the first and the last.
    fn count(&mut self, after: u64, through: u64, (first, last): (usize, usize)) -> Flow<()> {
        // Times that run backward are counted with the later event.
        if first <= last || through - after <= 1 {
            if let Some(slot) = (SLOTS - 1).checked_sub(last) {
                self.slots[slot] += through - after;
            }
            return Ok(());
        }
        let middle = after + (through - after) / 2;
        let age = self.probe(middle - 1)?.clamp(last, first);
        self.count(after, middle, (first, age))?;
        self.count(middle, through, (age, last))
    }
}

fn write_status(line: &mut Object, status: &Status) {
    line.number("size_bytes", status.size_bytes);
    line.optional("oldest_id", status.oldest);
    line.optional("newest_id", status.oldest.map(|_| status.end));
    line.number("pruned_through", status.pruned);
    write_array(line.key("last_hour"), &status.last_hour, |out, &count| write_number(out, count));
    line.objects("consumers", &status.consumers, write_consumer);
}

fn write_consumer(line: &mut Object, consumer: &Consumer) {
    line.text("kind", kind_name(consumer.kind));
    line.text("name", &consumer.name);
    line.number("position", consumer.position);
    line.number("lag", consumer.lag);
    match consumer.kind {
        ConsumerKind::Worker => {}
        ConsumerKind::Feed => {
            line.number("in_flight", consumer.held);
            line.number("attempt", consumer.attempt);
        }
        ConsumerKind::Group => {
            line.number("held", consumer.held);
            line.number("waiting", consumer.waiting);
            line.number("dead", consumer.dead);
        }
    }
}
