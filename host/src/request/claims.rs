//! Making claims and looking at them.

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::{Deserialize, Deserializer};
use wasmtime::Result;

use super::values::{Rate, duration, number, rate, start, start_from_json};
use super::{Filter, Released, Request, StopRule, Task};
use crate::engine::Context;
use crate::error::Error;
use crate::store::state_named;
use crate::wit::requests::ResultFormat;
use crate::wit::{self, ClaimOutcome, ClaimState, Page, Settings, Start, World, claims};

#[derive(Args, Clone, Debug, Default, Deserialize)]
#[group(skip)]
#[serde(default, rename_all = "kebab-case")]
pub struct Target {
    /// The event's id
    #[arg(long, value_name = "ID", value_parser = number)]
    pub event: u64,
    /// The group in which it is claimed [default: default]
    #[arg(long)]
    pub group: Option<String>,
}

impl Target {
    pub(super) fn into_wit(self) -> claims::Target {
        claims::Target { group: self.group, event: self.event }
    }
}

#[derive(Args, Clone, Debug, Default, Deserialize)]
#[group(skip)]
#[serde(default, rename_all = "kebab-case")]
pub struct Terms {
    /// How long until others may take the event [default: 15m for claim --next, 30s for work]
    #[arg(long = "lease", value_name = "DURATION", value_parser = duration)]
    pub lease_ms: Option<u64>,
    /// Failures and lapsed leases before an event is dead [default: 3]
    #[arg(long, value_name = "N")]
    pub max_attempts: Option<u32>,
    /// The wait after a first failure, doubled after each other [default: 1s]
    #[arg(long = "backoff", value_name = "DURATION", value_parser = duration)]
    pub backoff_ms: Option<u64>,
}

impl Terms {
    fn into_wit(self) -> claims::Terms {
        let Terms { lease_ms, max_attempts, backoff_ms } = self;
        claims::Terms { lease_ms, max_attempts, backoff_ms }
    }
}

// Who looks for free events, for which ones, and on what terms.
#[derive(Args, Clone, Debug, Default, Deserialize)]
#[group(skip)]
#[serde(default, rename_all = "kebab-case")]
pub struct Seeker {
    /// Who claims [env: EVQ_WORKER]
    #[arg(long)]
    pub worker: Option<String>,
    /// The workers of one group compete; groups are independent [default: default]
    #[arg(long)]
    pub group: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub terms: Terms,
    /// Where filters that are new to the group begin: beginning, now or an id [default: beginning]
    #[arg(long, value_name = "WHERE", value_parser = start)]
    #[serde(deserialize_with = "start_from_json")]
    pub start: Option<Start>,
    /// Begin at most N leases in any DURATION, over all of the group's workers that give this rate
    #[arg(long, value_name = "N/DURATION", value_parser = rate)]
    pub rate: Option<Rate>,
    #[command(flatten)]
    #[serde(flatten)]
    pub filter: Filter,
}

impl Seeker {
    fn into_wit(self) -> claims::Seeker {
        claims::Seeker {
            worker: self.worker.unwrap_or_default(),
            group: self.group,
            filter: self.filter.into_wit(),
            start: self.start,
            terms: self.terms.into_wit(),
        }
    }
}

/// Claims one event by its id.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Claim {
    #[serde(flatten)]
    target: Target,
    worker: String,
    #[serde(flatten)]
    terms: Terms,
}

impl Request for Claim {
    fn start(self, world: &World, cx: &mut Context, settings: Settings) -> Result<Task> {
        let target = self.target.into_wit();
        let terms = self.terms.into_wit();
        let task = world.claims(cx)?.call_claim(cx, settings, &target, &self.worker, terms);
        task.map(Task::of_function)
    }
}

#[derive(Args, Clone, Debug, Default, Deserialize)]
#[group(skip)]
#[serde(default, rename_all = "kebab-case")]
pub struct CheckClaim {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
}

impl Request for CheckClaim {
    fn start(self, world: &World, cx: &mut Context, settings: Settings) -> Result<Task> {
        world.claims(cx)?.call_check(cx, settings, &self.target.into_wit()).map(Task::of_function)
    }
}

#[derive(Args, Clone, Debug, Default, Deserialize)]
#[group(skip)]
#[serde(default, rename_all = "kebab-case")]
pub struct ClaimNext {
    /// With --next: lease up to so many events at once, at most 10000 [default: 1]
    #[arg(long, value_name = "N")]
    pub count: Option<u32>,
    /// With --next: if none is free, wait this long for one
    #[arg(long = "wait", alias = "timeout", value_name = "DURATION", value_parser = duration)]
    pub wait_ms: Option<u64>,
    /// Only says what would be leased.
    #[arg(skip)]
    pub peek: bool,
    #[command(flatten)]
    #[serde(flatten)]
    pub seeker: Seeker,
}

impl ClaimNext {
    /// The claim of one event on the same terms. It fails if an option for a search was given.
    pub fn of_event(self, event: u64) -> Result<Claim, Error> {
        let Seeker { worker, group, terms, start, rate, filter } = self.seeker;
        let for_a_search = self.count.is_some() || self.wait_ms.is_some() || rate.is_some();
        if for_a_search || start.is_some() || !filter.is_empty() {
            return Err(Error::invalid(
                "--count, --wait, --rate, --start and filters do not go with --event",
                "drop them, or use --next",
            ));
        }
        Ok(Claim { target: Target { event, group }, worker: worker.unwrap_or_default(), terms })
    }
}

impl Request for ClaimNext {
    fn start(self, world: &World, cx: &mut Context, settings: Settings) -> Result<Task> {
        let claim_next = world.requests(cx)?.claim_next();
        let rate = self.seeker.rate;
        let request = claim_next.call_constructor(&mut *cx, &self.seeker.into_wit())?;
        if let Some(Rate { count, per_ms }) = rate {
            claim_next.call_rate(&mut *cx, request, count, per_ms)?;
        }
        if let Some(count) = self.count {
            claim_next.call_count(&mut *cx, request, count)?;
        }
        if let Some(ms) = self.wait_ms {
            claim_next.call_wait_ms(&mut *cx, request, ms)?;
        }
        if self.peek {
            claim_next.call_peek(&mut *cx, request)?;
        }
        Ok(Task::of_resource(request, claim_next.call_start(cx, request, settings)?))
    }
}

impl Request for Released<ClaimNext> {
    fn start(self, world: &World, cx: &mut Context, settings: Settings) -> Result<Task> {
        let seeker = self.0.seeker.into_wit();
        let wait_ms = self.0.wait_ms.unwrap_or(0);
        world.claims(cx)?.call_claim_next(cx, settings, &seeker, wait_ms).map(Task::of_function)
    }
}

#[derive(Args, Clone, Debug, Default, Deserialize)]
#[group(skip)]
#[serde(default, rename_all = "kebab-case")]
pub struct ListClaims {
    /// Only those in this state
    #[arg(long, value_parser = state_from_flag())]
    #[serde(deserialize_with = "state_from_json")]
    pub state: Option<ClaimState>,
    /// Only this worker's
    #[arg(long)]
    pub worker: Option<String>,
    /// Only this group's
    #[arg(long)]
    pub group: Option<String>,
    /// Only those on this event
    #[arg(long, value_name = "ID", value_parser = number)]
    pub event: Option<u64>,
}

fn state_from_flag() -> impl TypedValueParser<Value = ClaimState> {
    let names = PossibleValuesParser::new(["held", "waiting", "free", "done", "dead"]);
    names.map(|name| state_named(&name))
}

fn state_from_json<'de, D: Deserializer<'de>>(json: D) -> Result<Option<ClaimState>, D::Error> {
    Ok(Some(state_named(&String::deserialize(json)?)))
}

impl Request for ListClaims {
    fn start(self, world: &World, cx: &mut Context, settings: Settings) -> Result<Task> {
        let group = self.group.as_deref();
        let worker = self.worker.as_deref();
        let Some(event) = self.event else {
            let task = world.claims(cx)?.call_list_claims(cx, settings, group, self.state, worker);
            return task.map(Task::of_function);
        };
        let list = world.requests(cx)?.list_claims();
        let request = list.call_constructor(&mut *cx, group, self.state, worker)?;
        list.call_event(&mut *cx, request, event)?;
        Ok(Task::of_resource(request, list.call_start(cx, request, settings)?))
    }
}

#[derive(Args, Clone, Debug, Default, Deserialize)]
#[group(skip)]
#[serde(default, rename_all = "kebab-case")]
pub struct Work {
    /// How many run at once [default: 1]
    #[arg(long, value_name = "N")]
    pub jobs: Option<u32>,
    /// Stop a run after this long, as a failure
    #[arg(long = "timeout", value_name = "DURATION", value_parser = duration)]
    pub timeout_ms: Option<u64>,
    /// A ceiling for the doubling of --backoff
    #[arg(long = "max-backoff", value_name = "DURATION", value_parser = duration)]
    pub max_backoff_ms: Option<u64>,
    #[command(flatten)]
    #[serde(flatten)]
    pub stop: StopRule,
    #[command(flatten)]
    #[serde(flatten)]
    pub seeker: Seeker,
}

/// What a handler leaves behind, beside how it ended.
pub struct Printed {
    pub token: u64,
    pub result: Option<(ResultFormat, Vec<u8>)>,
    pub output: Option<Vec<u8>>,
}

impl Work {
    fn into_wit(self) -> claims::WorkRequest {
        claims::WorkRequest {
            seeker: self.seeker.into_wit(),
            jobs: self.jobs.unwrap_or(1),
            timeout_ms: self.timeout_ms,
            stop: self.stop.into_wit(),
        }
    }

    /// The lease and the event of the handler that the task's last step asked to start.
    pub fn starting(world: &World, cx: &mut Context, task: Task) -> Result<(wit::Claim, Page)> {
        match world.requests(cx)?.work().call_starting(cx, task.request()?)? {
            Some(ClaimOutcome { claim: Some(claim), event: Some(event), .. }) => Ok((claim, event)),
            _ => wasmtime::bail!("a handler was to start without a lease"),
        }
    }

    /// Tells the task what a handler has printed, before the step that reports its end.
    pub fn tell(world: &World, cx: &mut Context, task: Task, printed: &Printed) -> Result<()> {
        let work = world.requests(cx)?.work();
        if let Some((format, bytes)) = &printed.result {
            work.call_result_of(&mut *cx, task.request()?, printed.token, *format, bytes)?;
        }
        if let Some(bytes) = &printed.output {
            work.call_output_of(cx, task.request()?, printed.token, bytes)?;
        }
        Ok(())
    }
}

impl Request for Work {
    fn start(self, world: &World, cx: &mut Context, settings: Settings) -> Result<Task> {
        let work = world.requests(cx)?.work();
        let rate = self.seeker.rate;
        let max_backoff_ms = self.max_backoff_ms;
        let request = work.call_constructor(&mut *cx, &self.into_wit())?;
        if let Some(Rate { count, per_ms }) = rate {
            work.call_rate(&mut *cx, request, count, per_ms)?;
        }
        if let Some(ms) = max_backoff_ms {
            work.call_max_backoff_ms(&mut *cx, request, ms)?;
        }
        Ok(Task::of_resource(request, work.call_start(cx, request, settings)?))
    }
}

#[cfg(test)]
impl Request for Released<Work> {
    fn start(self, world: &World, cx: &mut Context, settings: Settings) -> Result<Task> {
        world.claims(cx)?.call_work(cx, settings, &self.0.into_wit()).map(Task::of_function)
    }
}
