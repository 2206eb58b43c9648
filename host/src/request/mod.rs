//! Each request to the component, declared once.
//!
//! A request is a struct whose fields are its options. The command line reads them as flags
//! (`clap::Args`), the scenario runner as JSON (`Deserialize`), and the library's builders set them.
//! Only this module turns them into the records and calls of the WIT.
//!
//! The doc comment of a field is its help text. The structs have plain comments, because clap would
//! show a doc comment as the summary of each command that includes the struct. A field marked
//! `arg(skip)` has no flag of its own: the command fills it in, as from the global `--project`.

mod claims;
mod feeds;
mod filter;
mod ledger;
mod log;
mod outcomes;
mod push;
mod settle;
mod timers;
mod upkeep;
pub mod values;
mod zone;

use wasmtime::Result;
use wasmtime::component::ResourceAny;

#[cfg(test)]
pub use claims::Claim;
pub use claims::{CheckClaim, ClaimNext, ListClaims, Printed, Seeker, Target, Terms, Work};
pub use feeds::{Ack, Drain, ReadFeed, Take};
pub use filter::{Filter, Plugin, StopRule, file_and_config};
pub use ledger::{ErrorEnvelope, Ledger, stamp};
pub use log::{GetCursor, List, SetCursor, Tail, Watch};
pub use outcomes::{Cancel, Retry, Selection, Show, Wait};
pub use push::{EventOptions, Load, NewEvent, Push};
pub use settle::{Attempts, Done, Fail, Release, Renew, Ticket};
pub use timers::Timers;
pub use upkeep::{Forget, Prune, Status};

use crate::engine::{Context, Instance};
use crate::wit::{Settings, World};

pub trait Request {
    /// Makes the request's task. Nothing happens until that is stepped.
    fn start(self, world: &World, cx: &mut Context, settings: Settings) -> Result<Task>;
}

/// A request made through the function that the first release has for it, and not through the
/// resource that extends that function. Options that came later are left out.
pub struct Released<R>(pub R);

/// What a started request holds in the component, until it is freed.
#[derive(Clone, Copy)]
pub struct Task {
    pub handle: ResourceAny,
    /// The request resource, if there is one. Some tell more about a step than the step can carry.
    request: Option<ResourceAny>,
}

impl Task {
    fn of_function(handle: ResourceAny) -> Self {
        Task { handle, request: None }
    }

    fn of_resource(request: ResourceAny, handle: ResourceAny) -> Self {
        Task { handle, request: Some(request) }
    }

    fn request(self) -> Result<ResourceAny> {
        self.request.ok_or_else(|| wasmtime::format_err!("the task has no request resource"))
    }

    pub fn free(self, instance: &mut Instance) {
        instance.drop_task(self.handle);
        if let Some(request) = self.request {
            instance.drop_task(request);
        }
    }
}
