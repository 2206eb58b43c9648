//! Works out what new events and timers inherit from their causes, and records that.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde::{Deserialize, Serialize};

use super::{Budget, Link, Links, tree};
use crate::cancel::Cancellation;
use crate::error::Flow;
use crate::features::Features;
use crate::store::Txn;
use crate::wit::Query;

/// What a push asks for.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wish {
    pub cause: Option<u64>,
    pub budget: Option<u32>,
}

/// What comes of a wish. A timer keeps this until it fires.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<u64>,
    /// The first event of the cause's whole tree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) root: Option<u64>,
    /// The event whose budget the cause falls under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) budget_of: Option<u64>,
    /// Otherwise the event may begin a budget of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    budget: Option<u32>,
    /// If it is in a cancelled tree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cancellation: Option<Cancellation>,
}

impl Origin {
    pub fn is_empty(&self) -> bool {
        *self == Origin::default()
    }
}

/// Gathers the origins of one transaction's new events and timers, and stores them together.
#[derive(Default)]
pub struct Recorder {
    origins: BTreeMap<Wish, Origin>,
    budgets: BTreeMap<u64, Budget>,
    links: Vec<(u64, Link)>,
    cancelled: Vec<(Cancellation, Vec<u64>)>,
    pub warnings: Vec<String>,
}

impl Recorder {
    /// Looks the causes up. Call it before the transaction appends, or an event could be its own.
    pub fn new(txn: &Txn, features: &Features, wishes: impl Iterator<Item = Wish>) -> Flow<Self> {
        let mut recorder = Recorder::default();
        for wish in wishes {
            if let Entry::Vacant(entry) = recorder.origins.entry(wish) {
                entry.insert(origin_of(txn, features, wish, &mut recorder.warnings)?);
            }
        }
        Ok(recorder)
    }

    /// Counts a new event or timer against the budget of its tree, or refuses it.
    pub fn admit(&mut self, txn: &Txn, wish: Wish) -> Flow<Origin> {
        let origin = self.origins[&wish].clone();
        if let Some(root) = origin.budget_of {
            let budget = match self.budgets.entry(root) {
                Entry::Occupied(entry) => Some(entry.into_mut()),
                Entry::Vacant(entry) => Budget::load(txn, root)?.map(|it| entry.insert(it)),
            };
            budget.map_or(Ok(()), |budget| budget.spend(root))?;
        }
        Ok(origin)
    }

    /// Notes an event that the transaction has appended.
    pub fn add_event(&mut self, event: u64, origin: &Origin) {
        let mut link = Link { cause: origin.cause, root: origin.root, budget: origin.budget_of };
        if let Some(limit) = origin.budget {
            self.budgets.insert(event, Budget::new(limit));
            link.budget = Some(event);
        }
        if link != Link::default() {
            self.links.push((event, link));
        }
        match (&origin.cancellation, self.cancelled.last_mut()) {
            (None, _) => {}
            (Some(own), Some((last, events))) if own == last => events.push(event),
            (Some(own), _) => self.cancelled.push((own.clone(), vec![event])),
        }
    }

    pub fn save(&self, txn: &mut Txn, features: &mut Features) -> Flow<()> {
        features.causes |= !self.links.is_empty();
        Links::add(txn, &self.links)?;
        tree::add_events(txn, &self.links);
        self.budgets.iter().for_each(|(&root, budget)| budget.save(txn, root));
        for (cancellation, events) in &self.cancelled {
            cancellation.apply(txn, features, events)?;
        }
        Ok(())
    }
}

fn origin_of(
    txn: &Txn,
    features: &Features,
    wish: Wish,
    warnings: &mut Vec<String>,
) -> Flow<Origin> {
    let alone = Origin { budget: wish.budget, ..Origin::default() };
    let Some(cause) = wish.cause else { return Ok(alone) };
    let bounds = txn.read(&Query::bounds())?;
    if cause <= bounds.pruned || cause > bounds.end {
        let was_pruned = (1..=bounds.pruned).contains(&cause);
        let fault = if was_pruned { "it was pruned" } else { "there is no such event" };
        warnings.push(format!("the cause {cause} is not recorded: {fault}"));
        return Ok(alone);
    }
    let link = Links::of(txn, [cause].into_iter())?.get(cause);
    if let (Some(root), Some(_)) = (link.budget, wish.budget) {
        warnings.push(format!("--budget has no effect: this tree has that of event {root}"));
    }
    let cancellation = Cancellation::of(txn, features, &[cause])?.remove(&cause);
    let cancellation = cancellation.and_then(Cancellation::inherited);
    if cancellation.as_ref().is_some_and(|it| it.everywhere) {
        warnings.push(format!("the tree of event {cause} was cancelled, so this will not run"));
    }
    Ok(Origin {
        cause: Some(cause),
        root: link.root.or(Some(cause)),
        budget_of: link.budget,
        budget: wish.budget.filter(|_| link.budget.is_none()),
        cancellation,
    })
}
