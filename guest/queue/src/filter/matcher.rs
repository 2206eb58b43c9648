//! Picks the events that match a filter, and says what a plugin's verdict means.

use super::criteria::{Criteria, any_pattern, prefix_of, without_catch_all};
use crate::error::{Flow, Halt, halt, invalid, quoted};
use crate::json;
use crate::page::{CHECKED, NO_WORKER, PLAIN_TEXT, Row};
use crate::task::Context;
use crate::wit::{ErrorKind, Filter, Hint, Page, Plugin, Report, Step, Verdicts};

/// Criteria with their plugins loaded, ready to pick events.
#[derive(Default)]
pub struct Matcher {
    pub criteria: Criteria,
    /// The types that each plugin wants.
    wanted: Vec<Vec<String>>,
    skip_errors: bool,
    /// Rejects events older than this, in Unix milliseconds.
    pub not_before_ms: Option<u64>,
    /// Whether an event whose time is unknown passes `not_before_ms`.
    pub keeps_untimed: bool,
}

/// Events that passed all but the plugins.
pub struct Candidates {
    /// Checked events.
    pub events: Page,
    /// A warning for each event whose payload is shown otherwise than it is stored, by id.
    pub warnings: Vec<(u64, String)>,
}

impl Matcher {
    pub async fn open(cx: &Context, filter: &Filter) -> Flow<Self> {
        Self::load(cx, Criteria::new(filter)?, filter.skip_plugin_errors).await
    }

    pub async fn load(cx: &Context, criteria: Criteria, skip_errors: bool) -> Flow<Self> {
        warn_of_literal_stars(cx, &criteria.types, "").await;
        for warning in criteria.conditions_in_doubt() {
            cx.warn(warning).await;
        }
        let mut wanted = Vec::new();
        if criteria.has_plugins() {
            let plugins = criteria.plugins().cloned().map(|(name, config)| Plugin { name, config });
            cx.ask(Step::LoadPlugins(plugins.collect())).await;
            wanted = match cx.reply(|report| matches!(report, Report::PluginsLoaded(_))) {
                Some(Report::PluginsLoaded(Ok(wanted))) => wanted,
                Some(Report::PluginsLoaded(Err(failure))) => {
                    return Err(invalid(
                        format!("the filter {} did not load: {}", failure.plugin, failure.message),
                        "`evq filter check FILE` says what it needs",
                    ));
                }
                _ => return Err(unanswered(cx)),
            };
        }
        for ((name, _), patterns) in criteria.plugins().zip(&wanted) {
            warn_of_literal_stars(cx, patterns, &format!(", which the filter {name} asks for,"))
                .await;
        }
        let wanted = wanted.into_iter().map(without_catch_all).collect();
        Ok(Matcher { criteria, wanted, skip_errors, ..Matcher::default() })
    }

    pub fn has_plugins(&self) -> bool {
        self.criteria.has_plugins()
    }

    /// The criteria alone, which pass all that their plugins would be asked about.
    pub fn without_plugins(criteria: &Criteria) -> Self {
        Matcher { criteria: criteria.without_plugins(), ..Matcher::default() }
    }

    pub fn hint(&self) -> Hint {
        let mut lists = std::iter::once(&self.criteria.types).chain(&self.wanted);
        let patterns = lists.find(|list| !list.is_empty()).map_or(&[][..], Vec::as_slice);
        // A plugin may name a type that no store can hold, and so that no event has.
        let patterns = || patterns.iter().filter(|pattern| !pattern.contains('\0'));
        Hint {
            types: patterns().filter(|pattern| prefix_of(pattern).is_none()).cloned().collect(),
            type_prefixes: patterns().filter_map(|p| prefix_of(p)).map(String::from).collect(),
            project: self.criteria.project.clone(),
            job: self.criteria.job,
        }
    }

    fn admits(&self, row: &Row) -> bool {
        self.criteria.admits(row)
            && self.wanted.iter().all(|patterns| any_pattern(patterns, row.event_type))
            && self.not_before_ms.is_none_or(|cutoff| {
                time_ms(row) >= cutoff || self.keeps_untimed && time_ms(row) == 0
            })
    }

    /// Picks the events that pass all but the plugins, and brings foreign ones into checked form.
    pub fn candidates(&self, events: Page) -> Candidates {
        let mut warnings = Vec::new();
        let open = self.criteria.passes_all() && self.not_before_ms.is_none();
        if events.rows().all(|row| row.flags & CHECKED != 0 && (open || self.admits(&row))) {
            return Candidates { events, warnings };
        }
        let (mut picked, mut payload) = (Page::empty(), Vec::new());
        for row in events.rows().filter(|row| self.admits(row)) {
            if row.flags & CHECKED != 0 {
                picked.push(&row);
                continue;
            }
            if let Some(fault) = write_foreign_payload(&mut payload, &row) {
                warnings.push((row.id, format!("the payload of event {} {fault}", row.id)));
            }
            picked.push(&Row {
                flags: CHECKED | row.flags & NO_WORKER,
                event_type: String::from_utf8_lossy(row.event_type).as_bytes(),
                worker: String::from_utf8_lossy(row.worker).as_bytes(),
                project: String::from_utf8_lossy(row.project).as_bytes(),
                payload: &payload,
                ..row
            });
        }
        Candidates { events: picked, warnings }
    }

    /// The ids of those among some events that match.
    pub async fn matching_ids(&self, cx: &Context, events: Page) -> Flow<Vec<u64>> {
        let events = self.candidates(events).events;
        let ids = events.rows().map(|row| row.id);
        if !self.has_plugins() {
            return Ok(ids.collect());
        }
        let (verdicts, failure) = self.judge(cx, &events, false).await;
        failure.map_or(Ok(()), Err)?;
        Ok(ids.zip(verdicts).filter_map(|(id, accepted)| accepted.then_some(id)).collect())
    }

    /// Has the plugins judge checked events. Returns a verdict for each event up to a failure that
    /// is not to be skipped, and that failure.
    pub async fn judge(
        &self,
        cx: &Context,
        events: &Page,
        quiet: bool,
    ) -> (Vec<bool>, Option<Halt>) {
        let mut verdicts = Vec::with_capacity(events.len());
        while verdicts.len() < events.len() {
            let rest = match verdicts.len() {
                0 => events.clone(),
                judged => events.rows().skip(judged).collect(),
            };
            let count = rest.len();
            cx.ask(Step::Judge(rest)).await;
            let Some(Report::Verdicts(Verdicts { accepted, failure })) =
                cx.reply(|report| matches!(report, Report::Verdicts(_)))
            else {
                return (verdicts, Some(unanswered(cx)));
            };
            verdicts.extend(accepted.iter().take(count).map(|&verdict| verdict != 0));
            if let Some((failure, id)) = failure.zip(events.id_at(verdicts.len())) {
                let message = format!(
                    "the filter {} failed on event {id}: {}",
                    failure.plugin, failure.message
                );
                if !self.skip_errors {
                    let remedy =
                        "mend the filter, or pass over such events with --on-filter-error skip";
                    return (verdicts, Some(halt(ErrorKind::Filter, message, remedy)));
                }
                if !quiet {
                    cx.warn(format!("{message}; skipped")).await;
                }
                verdicts.push(false);
            }
            if let Err(halt) = cx.check() {
                return (verdicts, Some(halt));
            }
        }
        (verdicts, None)
    }
}

/// A pattern such as `task*` looks like a prefix, and would pass over everything in silence.
async fn warn_of_literal_stars(cx: &Context, patterns: &[String], origin: &str) {
    for pattern in patterns {
        if prefix_of(pattern).unwrap_or(pattern).contains('*') {
            let pattern = quoted(pattern);
            cx.warn(format!(
                "the * in {pattern}{origin} is literal; patterns are like 'task.*' or '*'"
            ))
            .await;
        }
    }
}

fn unanswered(cx: &Context) -> Halt {
    let remedy = "use a host that runs filter plugins";
    cx.check().err().unwrap_or_else(|| halt(ErrorKind::Filter, "the host ran no filter", remedy))
}

/// An event's time in Unix milliseconds; 0 before 1970.
pub fn time_ms(row: &Row) -> u64 {
    let seconds = u64::try_from(row.seconds).unwrap_or(0);
    seconds.saturating_mul(1000).saturating_add(u64::from(row.nanos / 1_000_000))
}

/// Replaces `out` with the payload of another program's event as compact JSON. Returns what was
/// wrong with it, if anything.
pub(super) fn write_foreign_payload(out: &mut Vec<u8>, row: &Row) -> Option<&'static str> {
    let plain_text = row.flags & PLAIN_TEXT != 0;
    out.clear();
    if !plain_text && let Ok(value) = json::compact(row.payload, out) {
        return value.replaced_surrogate.then_some("has half of a surrogate pair, shown as U+FFFD");
    }
    out.clear();
    json::write_string(out, String::from_utf8_lossy(row.payload).as_bytes());
    (!plain_text).then_some("is not valid JSON; it is shown as a string")
}
