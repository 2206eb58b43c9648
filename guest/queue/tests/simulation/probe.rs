//! Holds what `show`, `status` and a peek say against what claims then really get. Each runs on a copy of
//! the store, with no faults and with the clock stopped, so the seed goes on undisturbed.

use std::cell::RefCell;
use std::rc::Rc;

use evq_guest::claim::ClaimNext;
use evq_guest::error::Flow;
use evq_guest::task::{Context, Task};
use evq_guest::wit::claims::Terms;
use evq_guest::wit::{Report, Settings, Step, Value, Verdicts};
use serde_json::Value as Json;

use crate::cast::{GROUPS, Pick, Rate, Selection, plugin_accepts, serial_of};
use crate::command::{Asides, Command, seeker};
use crate::connection::{Connection, Database};
use crate::report::{Case, met};
use crate::scheduling::RATES;
use crate::world::World;

struct Copy(Rc<RefCell<Database>>);

impl Copy {
    /// Returns the command's last value, and all that it wrote.
    fn run(&self, command: Command) -> (Option<Value>, Vec<u8>) {
        self.run_as(command.settings(None), async |cx| command.run(cx, Asides::default()).await)
    }

    fn run_as(
        &self,
        settings: Settings,
        command: impl AsyncFnOnce(&Context) -> Flow<()> + 'static,
    ) -> (Option<Value>, Vec<u8>) {
        let store = Rc::new(Connection::new(self.0.clone()));
        let task = Task::new(store, Rc::default(), settings, command);
        let mut last = None;
        let mut written = Vec::new();
        let mut now_us = 0;
        let mut report = None;
        loop {
            report = match task.step(now_us, report.into_iter().collect()) {
                Step::Value(value) => {
                    last = Some(value);
                    Some(Report::Delivered)
                }
                Step::Write(bytes) => {
                    written.extend(bytes);
                    Some(Report::Delivered)
                }
                Step::LoadPlugins(_) => Some(Report::PluginsLoaded(Ok(vec![Vec::new()]))),
                Step::Judge(events) => {
                    let verdicts =
                        events.rows().map(|row| serial_of(&row).is_some_and(plugin_accepts));
                    Some(Report::Verdicts(Verdicts {
                        accepted: verdicts.map(u8::from).collect(),
                        failure: None,
                    }))
                }
                Step::Sleep(sleep) => {
                    now_us = now_us.max(sleep.until_us);
                    None
                }
                Step::Warn(_) => None,
                Step::End(None) => return (last, written),
                step => panic!("a probe led to {step:?}"),
            };
        }
    }

    fn json(&self, command: Command) -> Json {
        serde_json::from_slice(&self.run(command).1).expect("it writes one JSON line")
    }

    /// The events that one claim leases.
    fn claim(&self, selection: Selection, rate: Option<Rate>) -> Vec<u64> {
        let terms = Terms { lease_ms: None, max_attempts: None, backoff_ms: None };
        let claim = Command::ClaimNext {
            selection,
            worker: "probe",
            terms,
            wait_ms: 0,
            count: Some(10_000),
            rate,
        };
        let (Some(Value::Claims(claims)), _) = self.run(claim) else {
            panic!("a claim gave no answer")
        };
        claims.iter().map(|claim| claim.event).collect()
    }

    /// The events that a claim would lease, as a peek tells.
    fn peek(&self, selection: Selection) -> Vec<u64> {
        let terms = Terms { lease_ms: None, max_attempts: None, backoff_ms: None };
        let mut request = ClaimNext::new(seeker(selection, "probe", terms));
        request.count = 10_000;
        request.peek = true;
        let (_, lines) =
            self.run_as(Command::Status.settings(None), async |cx| request.run(cx).await);
        let lines = serde_json::Deserializer::from_slice(&lines).into_iter::<Json>();
        lines.map(|line| line.unwrap()["event_id"].as_u64().unwrap()).collect()
    }

    /// Whether a worker that claims until nothing is left gets an event.
    fn gets(&self, selection: Selection, event: u64) -> bool {
        let batches = std::iter::repeat_with(|| self.claim(selection, None));
        batches.take_while(|batch| !batch.is_empty()).any(|batch| batch.contains(&event))
    }
}

impl World {
    fn copy(&self) -> Copy {
        Copy(Rc::new(RefCell::new(self.env.database.borrow().calm_copy())))
    }

    /// The filters that a group has stored.
    fn stored(&self, group: &'static str) -> Vec<Selection> {
        let mut selections = self.workload.selections.clone();
        selections.retain(|it| {
            let forget = Command::Forget { group, pick: Some(it.pick) };
            it.group == group && matches!(self.copy().run(forget).0, Some(Value::Forgotten(true)))
        });
        selections
    }

    pub fn probe(&mut self) {
        let Some((_, event)) = self.workload.slot(&self.env.model) else { return };
        // The first release's forced prune may leave a lane that no claim looks at.
        if self.env.model.groups.lanes_may_stall {
            return;
        }
        let shown = self.copy().json(Command::Show { event });
        let status = self.copy().json(Command::Status);
        trace!("a probe is shown {shown}");
        for group in GROUPS {
            let stored = self.stored(group);
            if !stored.is_empty() {
                self.check_peek(stored[event as usize % stored.len()]);
            }
            let find = |list: &Json, field: &str| {
                list.as_array().into_iter().flatten().rfind(|it| it[field] == group).cloned()
            };
            self.check_shown(event, &find(&shown["groups"], "group").unwrap_or_default(), &stored);
            if let Some(entry) =
                find(&status["consumers"], "name").filter(|it| it["kind"] == "group")
            {
                self.check_pending(&entry, &stored);
            }
        }
    }

    fn check_peek(&self, selection: Selection) {
        let copy = self.copy();
        let peeked = copy.peek(selection);
        let claimed = copy.claim(selection, None);
        // A batch may be short, and the two need not end at the same event.
        let agrees = peeked.is_empty() == claimed.is_empty()
            && peeked.iter().zip(&claimed).all(|(one, other)| one == other);
        check!("true peek", agrees, "{selection:?} peeked {peeked:?}, and then got {claimed:?}");
    }

    fn check_shown(&self, event: u64, entry: &Json, stored: &[Selection]) {
        let taker = stored.iter().copied().find(|&selection| self.copy().gets(selection, event));
        let reason = entry["reason"].as_str();
        match reason {
            Some("undecided") => return,
            Some("ready") => met(Case::ShownReady),
            Some("rate") => met(Case::ShownAtRate),
            Some("lane") => met(Case::ShownInLane),
            Some("not_due") => met(Case::ShownNotDue),
            _ if entry.is_null() => met(Case::ShownUnread),
            _ => {}
        }
        let claimable = matches!(reason, Some("ready" | "rate"));
        check!(
            "true explanation",
            taker.is_some() == claimable,
            "{taker:?} gets {event}, shown as {entry}"
        );
        let Some(taker) = taker else { return };
        let holds_back = |rate: &Rate| self.copy().claim(taker, Some(*rate)).is_empty();
        let used_up: Vec<_> = RATES.into_iter().filter(holds_back).collect();
        let is_named = |rate: &Rate| entry["rate"] == format!("{}/{}ms", rate.count, rate.per_ms);
        let agrees =
            if reason == Some("rate") { used_up.iter().any(is_named) } else { used_up.is_empty() };
        check!("true explanation", agrees, "{used_up:?} are used up for {event}, shown as {entry}");
    }

    fn check_pending(&self, entry: &Json, stored: &[Selection]) {
        let model = &self.env.model;
        let wanted =
            stored.iter().flat_map(|&it| model.log.wanted(it).map(move |at| (it.group, at.id)));
        let pending: std::collections::BTreeSet<_> =
            wanted.filter(|&slot| model.groups.is_unstarted(slot)).collect();
        let has_plugin = stored.iter().any(|selection| selection.pick == Pick::Plugin);
        let expected = (!has_plugin).then_some(pending.len() as u64);
        check!(
            "true status",
            entry["pending"].as_u64() == expected,
            "{pending:?} are pending in {entry}"
        );
        if expected > Some(0) {
            met(Case::PendingCounted);
        }
    }
}
