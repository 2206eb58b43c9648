//! One connection to a server, used without a runtime.
//!
//! Statements are unnamed, so they also work behind a pooler that shares sessions.

use std::error::Error as _;
use std::os::fd::BorrowedFd;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio_postgres::config::{ChannelBinding, SslMode};
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::tls::{MakeTlsConnect, TlsConnect};
use tokio_postgres::{AsyncMessage, Client, Config, Error};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::socket::Socket;
use super::{Address, tls};
use crate::store::{Stored, failed, failure};
use crate::wit::StoreError;

const CONNECT_SECONDS: u64 = 4;
/// A server that says nothing for this long in the middle of a statement counts as lost.
pub const PATIENCE: Option<Duration> = Some(Duration::from_secs(60));

type Encrypted =
    <<MakeRustlsConnect as MakeTlsConnect<Socket>>::TlsConnect as TlsConnect<Socket>>::Stream;

pub struct Connection {
    /// The URL, for messages.
    name: String,
    socket: Socket,
    client: Client,
    link: Link,
    pub listening: bool,
}

struct Link {
    /// None once the connection has ended.
    traffic: Option<tokio_postgres::Connection<Socket, Encrypted>>,
    notified: bool,
}

impl Link {
    /// Sends and receives all that it can without waiting.
    fn pump(&mut self, context: &mut Context) {
        while let Some(Poll::Ready(message)) =
            self.traffic.as_mut().map(|traffic| traffic.poll_message(context))
        {
            match message {
                Some(Ok(message)) => {
                    self.notified |= matches!(message, AsyncMessage::Notification(_))
                }
                _ => self.traffic = None,
            }
        }
    }
}

fn lost(name: &str, cause: impl std::fmt::Display) -> StoreError {
    let remedy = "check that the server is running and can be reached";
    StoreError::Disconnected(failure(format!("cannot reach {name}: {cause}"), remedy))
}

fn explain(name: &str, error: &Error) -> StoreError {
    let Some(refusal) = error.as_db_error() else {
        let cause =
            error.source().map_or_else(|| error.to_string(), |source| format!("{error}: {source}"));
        let transport = error.source().and_then(|source| source.downcast_ref::<std::io::Error>());
        return match error.is_closed()
            || transport.is_some_and(|io| io.kind() != std::io::ErrorKind::InvalidData)
        {
            true => lost(name, cause),
            false => failed(
                format!("cannot use {name}: {cause}"),
                "check the URL, its password and its TLS settings",
            ),
        };
    };
    let remedy = match (refusal.code(), &refusal.code().code()[..2]) {
        (&SqlState::LOCK_NOT_AVAILABLE, _) | (_, "40") => return StoreError::Busy,
        (_, "28") => "check the user and the password",
        (&SqlState::INVALID_CATALOG_NAME, _) => "create the database, or check its name",
        (&SqlState::INSUFFICIENT_PRIVILEGE, _) => "grant the role that right",
        (&SqlState::UNDEFINED_TABLE | &SqlState::INVALID_SCHEMA_NAME, _) => {
            "it was dropped while in use; start again"
        }
        _ if matches!(refusal.parsed_severity(), Some(Severity::Fatal | Severity::Panic)) => {
            return lost(name, refusal.message());
        }
        _ => "see the server's log",
    };
    failed(format!("{name} answered: {}", refusal.message()), remedy)
}

fn config(address: &Address, host: &str, port: u16) -> Config {
    let mut config = Config::new();
    config.application_name(address.get("application_name").unwrap_or("evq"));
    address.get("user").map(|user| config.user(user));
    address.get("dbname").map(|name| config.dbname(name));
    address.get("options").map(|options| config.options(options));
    address.password(host, port).map(|password| config.password(password));
    config.ssl_mode(match address.ssl_mode() {
        _ if host.starts_with('/') => SslMode::Disable,
        "disable" => SslMode::Disable,
        "allow" | "prefer" if address.get("sslrootcert") != Some("system") => SslMode::Prefer,
        _ => SslMode::Require,
    });
    config.channel_binding(match address.get("channel_binding") {
        None | Some("prefer") => ChannelBinding::Prefer,
        Some("disable") => ChannelBinding::Disable,
        Some(_) => ChannelBinding::Require,
    });
    config
}

impl Connection {
    /// Connects to the first of the address's servers that answers.
    pub fn open(address: &Address) -> Stored<Self> {
        let mut result = Err(lost(&address.to_string(), "it names no server"));
        for (host, port) in &address.servers {
            if matches!(result, Err(StoreError::Disconnected(_))) {
                result = Self::open_at(address, host, *port);
            }
        }
        result
    }

    fn open_at(address: &Address, host: &str, port: u16) -> Stored<Self> {
        let name = address.to_string();
        let seconds = address.get("connect_timeout").and_then(|seconds| seconds.parse().ok());
        let timeout =
            Duration::from_secs(seconds.filter(|&seconds| seconds > 0).unwrap_or(CONNECT_SECONDS));
        let tls = tls::connector(address)
            .and_then(|mut connector| {
                Ok(MakeTlsConnect::<Socket>::make_tls_connect(&mut connector, host)?)
            })
            .map_err(|error| {
                failed(
                    format!("cannot set up TLS for {name}: {error}"),
                    "check its certificate files",
                )
            })?;
        let socket = Socket::connect(host, port, timeout).map_err(|error| lost(&name, error))?;
        let config = config(address, host, port);
        let mut connecting = pin!(config.connect_raw(socket.clone(), tls));
        let connected = socket.block_on(Some(timeout), |context| connecting.as_mut().poll(context));
        let (client, traffic) = connected
            .ok_or_else(|| lost(&name, "it does not answer"))?
            .map_err(|error| explain(&name, &error))?;
        if let Some(encoding) = traffic
            .parameter("server_encoding")
            .filter(|name| !["UTF8", "SQL_ASCII"].contains(name))
        {
            return Err(failed(
                format!("{name} has the encoding {encoding}"),
                "use a database in UTF8",
            ));
        }
        Ok(Connection {
            name,
            socket,
            client,
            link: Link { traffic: Some(traffic), notified: false },
            listening: false,
        })
    }

    pub fn run<T>(&mut self, work: impl AsyncFnOnce(&Client) -> Result<T, Error>) -> Stored<T> {
        self.run_within(PATIENCE, work)
    }

    pub fn run_within<T>(
        &mut self,
        patience: Option<Duration>,
        work: impl AsyncFnOnce(&Client) -> Result<T, Error>,
    ) -> Stored<T> {
        let mut work = pin!(work(&self.client));
        let result = self.socket.block_on(patience, |context| {
            let progress = work.as_mut().poll(context);
            if progress.is_pending() {
                self.link.pump(context);
            }
            progress
        });
        let result = match result {
            Some(result) => result.map_err(|error| explain(&self.name, &error)),
            None => Err(lost(&self.name, "it stopped answering")),
        };
        if matches!(result, Err(StoreError::Disconnected(_))) {
            self.link.traffic = None;
        }
        result
    }

    /// Takes in what the server has sent unasked, and answers whether it is still there.
    pub fn is_alive(&mut self) -> bool {
        self.link.pump(&mut Context::from_waker(Waker::noop()));
        self.link.traffic.is_some()
    }

    /// Whether a notification came since the last call.
    pub fn take_notified(&mut self) -> bool {
        std::mem::take(&mut self.link.notified)
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.socket.fd()
    }

    /// Says goodbye, so that the server logs no broken connection.
    pub fn close(mut self) {
        drop(self.client);
        self.link.pump(&mut Context::from_waker(Waker::noop()));
    }
}
