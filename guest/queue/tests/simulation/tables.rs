//! The committed contents of the in-memory store.

use std::collections::BTreeMap;

use evq_guest::page::Row;
use evq_guest::wit::{Change, Hint, Lease, Mark, Page, Pushed, Query, Scan};

use crate::cast::GROUPS;
use crate::command::Slot;

/// One thing that a commit did, for the model to judge.
#[derive(Debug)]
pub enum Effect {
    /// A page of one event as it was given, and what the store answered.
    Appended(Page, Pushed),
    Cursor(String, u64),
    Record(String, String),
    /// The rows of an event after a commit that touched them.
    Claim(Slot, Option<Lease>, Option<Mark>),
    Pruned(u64),
}

#[derive(Default)]
pub struct Tables {
    /// A page of one for each event, with its key.
    log: BTreeMap<u64, Page>,
    pub end: u64,
    pub pruned: u64,
    pub cursors: BTreeMap<String, u64>,
    pub marks: BTreeMap<u64, Mark>,
    pub leases: BTreeMap<Slot, Lease>,
    pub records: BTreeMap<String, String>,
}

pub fn only_row(page: &Page) -> Row<'_> {
    page.rows().next().expect("the page holds an event")
}

pub fn group_named(name: &str) -> &'static str {
    GROUPS.into_iter().find(|group| *group == name).expect("the group is one of the cast")
}

fn fits(hint: &Hint, row: &Row) -> bool {
    let typed = hint.types.is_empty() && hint.type_prefixes.is_empty()
        || hint.types.iter().any(|name| row.event_type == name.as_bytes())
        || hint.type_prefixes.iter().any(|prefix| row.event_type.starts_with(prefix.as_bytes()));
    typed
        && hint.project.as_ref().is_none_or(|name| row.project_name() == name.as_bytes())
        && hint.job.is_none_or(|job| row.job == job)
}

impl Tables {
    /// Answers a query, looking at no more than `span` ids.
    pub fn scan(&self, query: &Query, span: u64, use_hint: bool) -> Scan {
        let last = query.through.min(self.end);
        let (low, high) = match query.backward {
            true => (query.after.max(last.saturating_sub(span)), last),
            false => (query.after, last.min(query.after.saturating_add(span))),
        };
        let wanted = self
            .log
            .range(low + 1..high.max(low) + 1)
            .map(|(_, page)| Row { key: b"", ..only_row(page) })
            .filter(|row| !use_hint || fits(&query.hint, row));
        let most = query.max_events as usize;
        let (events, reached) = if query.backward {
            let mut rows = wanted.rev();
            let taken: Vec<_> = rows.by_ref().take(most).collect();
            (taken.into_iter().rev().collect(), rows.next().map_or(low, |row| row.id))
        } else {
            let mut rows = wanted;
            let taken: Page = rows.by_ref().take(most).collect();
            let reached = rows.next().map_or(high, |_| taken.last_id().unwrap_or(low));
            (taken, reached)
        };
        let record_value = query.record_key.as_ref().and_then(|key| self.records.get(key)).cloned();
        Scan { events, reached, end: self.end, pruned: self.pruned, record_value }
    }

    pub fn kept(&self) -> impl Iterator<Item = &Page> {
        self.log.values()
    }

    /// Commits appended events and changes, and answers what that did.
    pub fn apply(&mut self, appended: Vec<(Page, Pushed)>, changes: &[Change]) -> Vec<Effect> {
        let (mut effects, mut slots) = (Vec::new(), Vec::new());
        for (page, pushed) in appended {
            if !pushed.duplicate {
                self.end = pushed.id;
                self.log.insert(pushed.id, page.clone());
            }
            effects.push(Effect::Appended(page, pushed));
        }
        for change in changes.iter().cloned() {
            match change {
                Change::PutCursor(cursor) => {
                    self.cursors.insert(cursor.worker.clone(), cursor.position);
                    effects.push(Effect::Cursor(cursor.worker, cursor.position));
                }
                Change::PutRecord(entry) => {
                    self.records.insert(entry.key.clone(), entry.value.clone());
                    effects.push(Effect::Record(entry.key, entry.value));
                }
                Change::PutMark(mark) => {
                    slots.push(("default", mark.event));
                    self.marks.insert(mark.event, mark);
                }
                Change::DeleteMark(event) => {
                    slots.push(("default", event));
                    self.marks.remove(&event);
                }
                Change::PutLease(lease) => {
                    let slot = (group_named(&lease.group), lease.event);
                    slots.push(slot);
                    self.leases.insert(slot, lease);
                }
                Change::DeleteLease((group, event)) => {
                    let slot = (group_named(&group), event);
                    slots.push(slot);
                    self.leases.remove(&slot);
                }
                Change::Prune(through) => {
                    self.log.retain(|&id, _| id > through);
                    self.marks.retain(|&id, _| id > through);
                    self.leases.retain(|&(_, id), _| id > through);
                    self.pruned = self.pruned.max(through);
                    effects.push(Effect::Pruned(through));
                }
                Change::DeleteCursor(_) | Change::DeleteLeases(_) | Change::DeleteRecord(_) => {
                    panic!("no command here forgets a consumer, yet one asked for {change:?}")
                }
            }
        }
        slots.dedup();
        effects.extend(slots.into_iter().map(|slot| {
            let mark = self.marks.get(&slot.1).filter(|_| slot.0 == "default");
            Effect::Claim(slot, self.leases.get(&slot).cloned(), mark.cloned())
        }));
        effects
    }
}
