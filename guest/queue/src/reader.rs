//! Walks the log through a filter.

use crate::details::Descriptions;
use crate::error::{Flow, Halt};
use crate::features::{FEATURES_KEY, Features};
use crate::filter::{Candidates, Matcher};
use crate::limits::{PAGE_EVENTS, POSITION_MAX};
use crate::store::Txn;
use crate::task::{Access, Context};
use crate::wit::{ErrorKind, Page, Query, Read, Rows, Scan};

/// Reads forward in rounds. A round ends where the log ended at its first read, so a steady stream
/// of new events cannot keep a command from finishing or from timing out.
pub struct Reader<'a> {
    cx: &'a Context,
    matcher: &'a Matcher,
    /// Every event up to here has been answered or rejected.
    pub position: u64,
    /// Where this round ends, once known.
    pub goal: Option<u64>,
    /// The bounds of the log at the last read.
    pub end: u64,
    pub pruned: u64,
    /// Whether `position` came from storage, so that even 0 may have missed something.
    pub saved: bool,
    /// Gives no warnings; `gap` still tells of pruned events.
    pub quiet: bool,
    /// The last stretch found pruned ahead of this reader.
    pub gap: Option<(u64, u64)>,
    /// Ends the round at a pruned stretch, for the caller to deal with.
    pub stop_at_gap: bool,
    /// A record's key and expected value. Once a read finds another value, or the store has had a
    /// setback, `stale` is set and the round ends there.
    pub guard: Option<(String, String)>,
    setbacks: u32,
    pub stale: bool,
    /// What the events of this round may have to show, once that is known.
    features: Option<Features>,
    /// The least to ask the store for. It grows while pages hold too few matches.
    page_size: u32,
    sent_nothing: bool,
    /// Stops the reader once the events before it have been answered.
    failure: Option<Halt>,
}

impl<'a> Reader<'a> {
    pub fn new(cx: &'a Context, matcher: &'a Matcher, position: u64) -> Self {
        Reader {
            cx,
            matcher,
            position,
            goal: None,
            end: 0,
            pruned: 0,
            saved: false,
            quiet: false,
            gap: None,
            stop_at_gap: false,
            guard: None,
            setbacks: cx.store.setbacks(),
            stale: false,
            features: None,
            page_size: 1,
            sent_nothing: false,
            failure: None,
        }
    }

    pub fn new_round(&mut self) {
        self.goal = None;
        self.stale = false;
        self.sent_nothing = false;
        self.features = None;
        self.page_size = 1;
    }

    /// Goes on from elsewhere, in a new round.
    pub fn seek(&mut self, position: u64) {
        self.new_round();
        (self.position, self.failure) = (position, None);
        self.setbacks = self.cx.store.setbacks();
    }

    /// Whether the store may have lost events that it has passed, and given their ids to others.
    pub fn met_setback(&self) -> bool {
        self.cx.store.setbacks() != self.setbacks
    }

    /// Up to `want` more matches, perhaps none yet; or nothing once the round is over.
    pub async fn next(&mut self, want: u64) -> Flow<Option<Page>> {
        if want == 0 {
            return Ok(None);
        }
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        if self.stale || self.goal.is_some_and(|goal| self.position >= goal) {
            return Ok(None);
        }
        if self.sent_nothing || self.quiet && self.goal.is_some() {
            self.cx.yield_now().await?;
        }
        self.cx.check()?;
        let want = want.min(PAGE_EVENTS.into()) as u32;
        if !self.cx.wants_details() || self.cx.store.is_text() {
            self.features = Some(Features::default());
        }
        // A read brings one record along for nothing. The guard has the first right to that.
        let asks_features = self.guard.is_none() && self.features.is_none();
        let guard_key = self.guard.as_ref().map(|(key, _)| key.clone());
        let query = Query {
            through: self.goal.unwrap_or(POSITION_MAX),
            hint: self.matcher.hint(),
            record_key: guard_key.or_else(|| asks_features.then(|| FEATURES_KEY.into())),
            ..Query::after(self.position, want.max(self.page_size))
        };
        let scan = match self.features {
            None if !asks_features => self.read_with_features(query.clone()).await?,
            _ => self.cx.read(&query).await?,
        };
        if let Some((_, value)) = &self.guard
            && (scan.record_value.as_ref() != Some(value) || self.met_setback())
        {
            self.stale = true;
            return Ok(None);
        }
        if asks_features {
            self.features = Some(Features::from_record(scan.record_value.as_deref())?);
        }
        self.end = scan.end;
        self.pruned = scan.pruned;
        self.goal.get_or_insert(scan.end);
        if self.stop_at_gap && self.position < self.pruned {
            self.goal = Some(self.position);
            return Ok(None);
        }
        self.note_gap().await;

        let (events, stopped_at) = self.pick_matches(scan.events, want as usize).await;
        let events = self.with_details(events).await?;
        self.position = self.position.max(stopped_at.unwrap_or(scan.reached));
        self.page_size = (query.max_events * 4).min(PAGE_EVENTS);
        self.sent_nothing = events.is_empty();
        Ok(Some(events))
    }

    /// Reads the log and then the features, in one call of the store.
    async fn read_with_features(&mut self, query: Query) -> Flow<Scan> {
        let reads = [Read::Log(query), Read::Log(Features::query())];
        let results = self.cx.retry(|| Ok(self.cx.store.read_all(&reads)?)).await?;
        let Ok([Rows::Scan(scan), Rows::Scan(bounds)]) = <[Rows; 2]>::try_from(results) else {
            unreachable!("a read of the log returns a scan")
        };
        self.features = Some(Features::from_record(bounds.record_value.as_deref())?);
        Ok(scan)
    }

    async fn with_details(&mut self, events: Page) -> Flow<Page> {
        let Some(features) = self.features.filter(|it| it.describes() && !events.is_empty()) else {
            return Ok(events);
        };
        let read = |txn: &mut Txn| Descriptions::of(txn, &features, &events);
        Ok(self.cx.transact(Access::Read, read).await?.added_to(events))
    }

    async fn note_gap(&mut self) {
        if self.position < self.pruned && (self.position > 0 || self.saved) {
            self.gap = Some((self.position, self.pruned));
            if !self.quiet {
                self.cx.warn(gap_message(self.position, self.pruned)).await;
            }
        }
    }

    /// The first `want` matches, and the last event dealt with if that is not the page's last.
    async fn pick_matches(&mut self, events: Page, want: usize) -> (Page, Option<u64>) {
        let Candidates { mut events, warnings } = self.matcher.candidates(events);
        let mut stopped_at = None;
        if self.matcher.has_plugins() && !events.is_empty() {
            let (verdicts, failure) = self.matcher.judge(self.cx, &events, self.quiet).await;
            if failure.is_some() {
                stopped_at =
                    Some(verdicts.len().checked_sub(1).and_then(|i| events.id_at(i)).unwrap_or(0));
            }
            self.failure = failure;
            if verdicts.len() < events.len() || verdicts.contains(&false) {
                events = events
                    .rows()
                    .zip(verdicts)
                    .filter_map(|(row, keep)| keep.then_some(row))
                    .collect();
            }
        }
        if events.len() > want {
            events = events.rows().take(want).collect();
            (stopped_at, self.failure) = (events.last_id(), None);
        }
        for (id, warning) in warnings {
            if !self.quiet && events.rows().any(|row| row.id == id) {
                self.cx.warn(warning).await;
            }
        }
        (events, stopped_at)
    }

    /// Whether this round has another match. An event that a plugin fails on counts as one.
    /// If it has none, `position` is the round's end afterwards.
    pub async fn has_more(&mut self) -> Flow<bool> {
        // A skipped event would be passed in silence here, so the position is kept in that case.
        let (quiet, position) = (std::mem::replace(&mut self.quiet, true), self.position);
        let more = loop {
            match self.next(1).await {
                Ok(None) => break false,
                Ok(Some(events)) if events.is_empty() => {}
                Ok(Some(_)) => break true,
                Err(halt) if halt.is(ErrorKind::Filter) => break true,
                Err(halt) => return Err(halt),
            }
        };
        self.quiet = quiet;
        if more || self.matcher.has_plugins() {
            self.position = position;
        }
        Ok(more)
    }

    /// Begins a round that holds the last `count` matches after the position.
    pub async fn skip_to_last(&mut self, mut count: u64) -> Flow<()> {
        let mut back = Backward::new(self.position, count);
        while count > 0 {
            let Some(events) = back.next(self.cx, self.matcher).await? else { break };
            let mut events = self.matcher.candidates(events).events;
            if self.matcher.has_plugins() {
                let (verdicts, failure) = self.matcher.judge(self.cx, &events, true).await;
                failure.map_or(Ok(()), Err)?;
                events = events
                    .rows()
                    .zip(verdicts)
                    .filter_map(|(row, keep)| keep.then_some(row))
                    .collect();
            }
            if let Some(spare) = (events.len() as u64).checked_sub(count) {
                self.position = events.id_at(spare as usize).map_or(self.position, |id| id - 1);
            }
            count = count.saturating_sub(events.len() as u64);
        }
        self.goal = back.end;
        if back.end.is_none() {
            self.skip_to_end().await?;
        }
        Ok(())
    }

    /// Begins a round at the oldest stretch of the log that has events from `cutoff_ms` or later.
    pub async fn skip_to_time(&mut self, cutoff_ms: u64) -> Flow<()> {
        let mut back = Backward::new(self.position, PAGE_EVENTS.into());
        while let Some(events) = back.next(self.cx, &Matcher::default()).await? {
            if !events.is_empty()
                && events.rows().all(|row| crate::filter::time_ms(&row) < cutoff_ms)
            {
                self.position = events.last_id().unwrap_or(self.position);
                break;
            }
        }
        self.goal = back.end;
        Ok(())
    }

    /// Passes all that is in the log now.
    pub async fn skip_to_end(&mut self) -> Flow<()> {
        self.position = self.cx.read(&Query::bounds()).await?.end;
        self.goal = Some(self.position);
        Ok(())
    }
}

/// Reads from the end of the log toward a position.
struct Backward {
    after: u64,
    through: u64,
    page_size: u32,
    end: Option<u64>,
}

impl Backward {
    fn new(after: u64, page_size: u64) -> Self {
        let page_size = page_size.clamp(1, PAGE_EVENTS.into()) as u32;
        Backward { after, through: POSITION_MAX, page_size, end: None }
    }

    async fn next(&mut self, cx: &Context, matcher: &Matcher) -> Flow<Option<Page>> {
        if self.end.is_some() {
            if self.through <= self.after {
                return Ok(None);
            }
            cx.yield_now().await?;
        }
        let query = Query::after(self.after, self.page_size);
        let scan = cx
            .read(&Query { through: self.through, backward: true, hint: matcher.hint(), ..query })
            .await?;
        self.end.get_or_insert(scan.end);
        self.through = scan.reached;
        self.page_size = (self.page_size * 4).min(PAGE_EVENTS);
        Ok(Some(scan.events))
    }
}

pub fn gap_message(after: u64, through: u64) -> String {
    format!(
        "the events after {after} and through {through} are no longer kept; going on from there"
    )
}

/// For a position that was perhaps saved from a queue that has since been replaced.
pub fn past_the_end(position: u64, end: u64) -> String {
    format!(
        "the cursor {position} is past the end of the log ({end}); events up to it will be skipped"
    )
}
