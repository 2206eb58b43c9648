//! The commands that connect a coding agent to a queue.

pub mod hook;
pub mod mcp;
pub mod setup;

use clap::Args;

use super::enclosing_run::required_worker;
use super::source::Globals;
use crate::error::{Error, Result};
use crate::request::values::start;
use crate::request::{ClaimNext, Filter, Seeker};
use crate::wit::Start;

const DEFAULT_TASKS: &str = "task.*";

fn inbox_type(worker: &str) -> Result<String> {
    // As a pattern, that type would match the messages of others.
    if worker.is_empty() || worker.ends_with('*') {
        return Err(Error::invalid(
            format!("{worker:?} cannot be an agent's name"),
            "give a name that is not empty and does not end in *",
        ));
    }
    Ok(format!("inbox.{worker}"))
}

// Who an agent is, and which events are its tasks.
#[derive(Args)]
#[group(skip)]
struct AgentFlags {
    /// The agent's name. Its messages are the events of type inbox.NAME [env: EVQ_WORKER]
    #[arg(long, value_name = "NAME")]
    worker: Option<String>,
    /// The workers of one group compete; groups are independent [default: default]
    #[arg(long)]
    group: Option<String>,
    /// Where filters that are new to the group begin: beginning, now or an id [default: beginning]
    #[arg(long, value_name = "WHERE", value_parser = start)]
    start: Option<Start>,
    #[command(flatten)]
    filter: Filter,
}

/// An agent's two searches.
struct Agent {
    tasks: ClaimNext,
    inbox: ClaimNext,
}

impl AgentFlags {
    fn agent(self, globals: &Globals) -> Result<Agent> {
        let AgentFlags { worker, group, start, mut filter } = self;
        let worker = required_worker(worker)?;
        filter.project = globals.project();
        if filter.types.is_empty() {
            filter.types.push(DEFAULT_TASKS.into());
        }
        let messages = Filter {
            types: vec![inbox_type(&worker)?],
            project: globals.project(),
            ..Filter::default()
        };
        let search = |filter, start| {
            let worker = Some(worker.clone());
            let seeker =
                Seeker { worker, group: group.clone(), start, filter, ..Seeker::default() };
            ClaimNext { seeker, ..ClaimNext::default() }
        };
        Ok(Agent { tasks: search(filter, start), inbox: search(messages, Some(Start::Beginning)) })
    }
}
