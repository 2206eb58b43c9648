//! `evq mcp`: serves an agent by the Model Context Protocol, on stdin and stdout.

mod call;
mod parts;
mod session;
mod tools;

use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, CancelledNotificationParam,
    ContentBlock, Implementation, ListToolsResult, PaginatedRequestParams, ServerCapabilities,
    ServerConfig,
};
use rmcp::service::{NotificationContext, RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_blocking;

use super::AgentFlags;
use crate::cli::app::App;
use crate::cli::source::Globals;
use crate::error::{Error, Result};
use crate::request::Terms;
use session::Session;

/// The task of an agent that was killed comes again after this long.
const LEASE_MS: u64 = 60_000;
const RENEWALS_IN_A_LEASE: u32 = 3;

#[derive(Args)]
#[command(
    mut_arg("lease_ms", |flag| flag.help("How long a killed server keeps its tasks [default: 1m]")),
    after_help = "\
Example:
  evq mcp --worker coder --db /path/to/events.db

An agent's client starts this; `evq setup` tells it how. Tasks are the events of type task.* unless
--type says otherwise."
)]
pub struct Mcp {
    #[command(flatten)]
    terms: Terms,
    #[command(flatten)]
    agent: AgentFlags,
}

impl Mcp {
    pub fn run(mut self, globals: &Globals) -> Result<()> {
        let lease = Duration::from_millis(*self.terms.lease_ms.get_or_insert(LEASE_MS));
        let mut agent = self.agent.agent(globals)?;
        agent.tasks.seeker.terms = self.terms.clone();
        agent.inbox.seeker.terms = self.terms;
        let App { queue, location, .. } = App::new(globals)?;
        let session = Arc::new(Session::new(agent, queue, location, globals.options()?));

        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(failure)?;
        let served = runtime.block_on(async {
            tokio::select! {
                served = serve(session.clone()) => served,
                signalled = first_signal() => signalled.map_err(failure),
                never = keep_leases(session.clone(), lease / RENEWALS_IN_A_LEASE) => match never {},
            }
        });
        session.end();
        // The thread that reads stdin cannot be interrupted.
        runtime.shutdown_background();
        served
    }
}

fn failure(cause: impl std::fmt::Display) -> Error {
    Error::storage(
        format!("the MCP server stopped: {cause}"),
        "let an agent's client start it; see `evq setup`",
    )
}

async fn serve(session: Arc<Session>) -> Result<()> {
    match Server(session).serve((tokio::io::stdin(), tokio::io::stdout())).await {
        Ok(running) => running.waiting().await.map(drop).map_err(failure),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(failure(error)),
    }
}

async fn first_signal() -> std::io::Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    tokio::select! {
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
        _ = hangup.recv() => Ok(()),
    }
}

async fn keep_leases(session: Arc<Session>, period: Duration) -> std::convert::Infallible {
    loop {
        tokio::time::sleep(period.max(Duration::from_millis(10))).await;
        let session = session.clone();
        let _ = spawn_blocking(move || session.renew()).await;
    }
}

struct Server(Arc<Session>);

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("evq", env!("CARGO_PKG_VERSION")))
            .with_instructions(tools::instructions(&self.0.agent))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::list()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = tools::named(&request.name) else {
            return Err(ErrorData::invalid_params(
                format!("there is no tool {}", request.name),
                None,
            ));
        };
        let session = self.0.clone();
        let answer = spawn_blocking(move || {
            let arguments = request.arguments.unwrap_or_default();
            session.answer(context.id, &|| context.ct.is_cancelled(), |call| tool(call, arguments))
        });
        let answer =
            answer.await.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        let result = match answer {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(text) => CallToolResult::error(vec![ContentBlock::text(text)]),
        };
        Ok(result.into())
    }

    /// A cancel can cross the reply, which the client then ignores.
    async fn on_cancelled(
        &self,
        cancel: CancelledNotificationParam,
        _: NotificationContext<RoleServer>,
    ) {
        if let Some(request) = cancel.request_id {
            let session = self.0.clone();
            let _ = spawn_blocking(move || session.release(|held| held.request == request)).await;
        }
    }
}
