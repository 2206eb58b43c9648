//! One connection to a server.
//!
//! It sends several statements as one flight, which the server answers at once and abandons at the
//! first error. The usual clients have each statement answered apart, which costs a third of the rate of claims.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use postgres_protocol::IsNull;
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;

use super::row::{Replies, Row};
use super::socket::Socket;
use super::statement::{Statement, in_schema};
use super::trouble::{Report, Trouble};

/// A server that says nothing for this long in the middle of a statement counts as lost.
const PATIENCE: Option<Duration> = Some(Duration::from_secs(60));
const GOODBYE_PATIENCE: Option<Duration> = Some(Duration::from_secs(1));
const MOST_PREPARED: usize = 256;
const BINARY: [i16; 1] = [1];
const WARNING: &str = "01000";

/// What is at the other end.
#[derive(Clone, Copy, Default)]
pub struct Server {
    /// Whether the session is this connection's own. Otherwise nothing may outlast a transaction.
    pub is_direct: bool,
    pub is_standby: bool,
    pub is_writable: bool,
    /// Whether the role may ask for a sync apart from a commit.
    pub can_flush: bool,
}

pub struct Connection {
    pub socket: Socket,
    pub server: Server,
    pub patience: Option<Duration>,
    /// Whether it hears notifications, once it has asked to.
    pub listens: Option<bool>,
    pub notified: bool,
    /// Whether it can leave a sync to others, once it has tried.
    pub can_pause: Option<bool>,
    /// Whether the session's commits wait for no sync, unless a transaction says otherwise.
    pub is_unsynced: bool,
    /// The server's latest warning.
    pub warning: Option<String>,
    pub encoding: Option<String>,
    schema: String,
    /// The names of the prepared statements, by their SQL.
    prepared: HashMap<String, String>,
    names_given: u64,
    /// How many answers are still to come that nobody waits for.
    unheeded: usize,
    /// A read that was sent ahead, as long as its answer may still be taken.
    pub ahead: Option<Statement>,
    has_ended: bool,
}

impl Connection {
    pub fn new(socket: Socket, schema: &str) -> Self {
        Connection {
            socket,
            server: Server::default(),
            patience: PATIENCE,
            listens: None,
            notified: false,
            can_pause: None,
            is_unsynced: false,
            warning: None,
            encoding: None,
            schema: schema.into(),
            prepared: HashMap::new(),
            names_given: 0,
            unheeded: 0,
            ahead: None,
            has_ended: false,
        }
    }

    /// The next message that has come and is an answer to something.
    fn take_message(&mut self) -> Result<Option<Message>, Trouble> {
        self.ahead = None;
        while let Some(message) = Message::parse(&mut self.socket.input)? {
            match message {
                Message::NotificationResponse(_) => self.notified = true,
                Message::NoticeResponse(notice) => {
                    let notice = Report::new(notice.fields());
                    if notice.code == WARNING {
                        self.warning = Some(notice.message);
                    }
                }
                Message::ParameterStatus(status) => {
                    if status.name()? == "server_encoding" {
                        self.encoding = Some(status.value()?.into());
                    }
                }
                Message::ErrorResponse(error) => return Err(Report::new(error.fields()).into()),
                Message::ReadyForQuery(_) if self.unheeded > 0 => self.unheeded -= 1,
                _ if self.unheeded > 0 => {}
                message => return Ok(Some(message)),
            }
        }
        Ok(None)
    }

    pub fn receive(&mut self) -> Result<Message, Trouble> {
        loop {
            match self.take_message()? {
                Some(message) => return Ok(message),
                None => self.socket.exchange(self.patience)?,
            }
        }
    }

    /// Adds a statement to the output. Returns its name, if the server is to parse it.
    fn write(&mut self, statement: &Statement) -> io::Result<Option<String>> {
        let output = &mut self.socket.output;
        let known = self.prepared.get(&statement.sql);
        let new = known.is_none().then(|| {
            self.names_given += 1;
            let keeps = self.server.is_direct && self.prepared.len() < MOST_PREPARED;
            if keeps { format!("evq{}", self.names_given) } else { String::new() }
        });
        if let Some(name) = &new {
            let kinds = statement.parameters.iter().map(|(kind, _)| *kind);
            frontend::parse(name, &in_schema(&statement.sql, &self.schema), kinds, output)?;
        }
        let name = known.or(new.as_ref()).map_or("", String::as_str);
        let values = statement.parameters.iter().map(|(_, value)| value.as_deref());
        let put = |value: Option<&[u8]>, output: &mut bytes::BytesMut| {
            output.extend_from_slice(value.unwrap_or_default());
            Ok(value.map_or(IsNull::Yes, |_| IsNull::No))
        };
        frontend::bind("", name, BINARY, values, put, BINARY, output)
            .map_err(|_| io::Error::other("a statement is too large to send"))?;
        frontend::execute("", 0, output)?;
        if let Some(input) = &statement.input {
            for piece in input.chunks(64 << 10) {
                frontend::CopyData::new(piece)?.write(output);
            }
            frontend::copy_done(output);
        }
        Ok(new)
    }

    /// Runs statements in one round trip. Returns the rows of those before the first that failed,
    /// and why that did. What is outside a transaction commits at the end, which can fail too.
    pub fn fly(&mut self, statements: &[Statement]) -> (Replies, Option<Trouble>) {
        self.fly_then(statements, None)
    }

    /// Like `fly`. In the same round trip, a last statement runs once the others have committed or
    /// failed. It may have to clean up after them, so if it fails as well, the connection ends.
    pub fn fly_then(
        &mut self,
        statements: &[Statement],
        last: Option<&Statement>,
    ) -> (Replies, Option<Trouble>) {
        let mut replies = Vec::with_capacity(statements.len());
        let (written, parsed) = self.write_flight(statements);
        let last = last.map(|last| self.write_flight(std::slice::from_ref(last)));
        let trouble = self.collect(written, parsed, &mut replies).err();
        if let Some((written, parsed)) = last
            && self.collect(written, parsed, &mut Vec::new()).is_err()
            && trouble.is_some()
        {
            self.end();
        }
        (replies, trouble)
    }

    /// Adds statements to the output as one flight. Also returns those that the server is to parse.
    fn write_flight<'a>(
        &mut self,
        statements: &'a [Statement],
    ) -> (io::Result<()>, Vec<(&'a str, String)>) {
        let mut parsed = Vec::new();
        let written = statements.iter().try_for_each(|statement| {
            parsed.extend(self.write(statement)?.map(|name| (statement.sql.as_str(), name)));
            Ok(())
        });
        frontend::sync(&mut self.socket.output);
        (written, parsed)
    }

    /// Runs any number of statements that have no parameters.
    pub fn run_script(&mut self, sql: &str) -> Result<(), Trouble> {
        let written = frontend::query(&in_schema(sql, &self.schema), &mut self.socket.output);
        self.collect(written, Vec::new(), &mut Vec::new())
    }

    fn collect(
        &mut self,
        written: io::Result<()>,
        parsed: Vec<(&str, String)>,
        replies: &mut Replies,
    ) -> Result<(), Trouble> {
        let result = match written {
            _ if self.has_ended => Err(Trouble::ended()),
            Ok(()) => self.read_answer(parsed, replies),
            Err(error) => Err(error.into()),
        };
        match &result {
            Ok(()) => {}
            // The rest of its answer is still to come.
            Err(Trouble::Refused(_)) if self.unheeded == 0 => self.unheeded += 1,
            Err(_) => self.end(),
        }
        result
    }

    fn read_answer(
        &mut self,
        parsed: Vec<(&str, String)>,
        replies: &mut Replies,
    ) -> Result<(), Trouble> {
        let mut parsed = parsed.into_iter();
        let mut rows = Vec::new();
        loop {
            let message = match self.receive() {
                // This may be about an earlier request, and so says nothing of what became of this one.
                Err(trouble) if self.unheeded > 0 => Err(Trouble::Lost(trouble.cause().into())),
                message => message,
            };
            match message? {
                Message::ParseComplete => {
                    let named = parsed.next().filter(|(_, name)| !name.is_empty());
                    self.prepared.extend(named.map(|(sql, name)| (sql.into(), name)));
                }
                Message::DataRow(body) => rows.push(Row::new(body)?),
                Message::CommandComplete(_) => replies.push(std::mem::take(&mut rows)),
                Message::ReadyForQuery(_) => return Ok(()),
                _ => {}
            }
        }
    }

    /// Sends SQL and does not wait for the answer.
    pub fn post(&mut self, sql: &str) {
        self.unheeded += 1;
        if frontend::query(sql, &mut self.socket.output).and_then(|()| self.socket.send()).is_err()
        {
            self.end();
        }
    }

    /// Sends a read that will most likely be asked for next. If it is not, its answer is passed over.
    pub fn send_ahead(&mut self, read: Statement) {
        if !self.is_alive() || self.unheeded > 0 || !self.prepared.contains_key(&read.sql) {
            return;
        }
        self.unheeded += 1;
        let (written, _) = self.write_flight(std::slice::from_ref(&read));
        match written.and_then(|()| self.socket.send()) {
            Ok(_) => self.ahead = Some(read),
            Err(_) => self.end(),
        }
    }

    /// The answer to a read, if that is the one which was sent ahead.
    pub fn answer_ahead(&mut self, read: &Statement) -> Option<Result<Replies, Trouble>> {
        self.ahead.take().filter(|ahead| ahead == read && self.unheeded == 1)?;
        self.unheeded = 0;
        let mut replies = Vec::new();
        Some(self.collect(Ok(()), Vec::new(), &mut replies).map(|()| replies))
    }

    fn end(&mut self) {
        self.has_ended = true;
        self.socket.output.clear();
        self.socket.shut_down();
    }

    /// Takes in what the server has sent unasked, and answers whether it is still there.
    pub fn is_alive(&mut self) -> bool {
        while !self.has_ended {
            match self.take_message().and_then(|_| Ok(self.socket.take_in()?)) {
                Ok(true) => {}
                Ok(false) => return true,
                Err(_) => self.end(),
            }
        }
        false
    }

    /// Says goodbye once all is answered, so that no server or pooler sees a broken connection.
    pub fn close(mut self) {
        while self.is_alive() && self.unheeded > 0 {
            if self.socket.exchange(GOODBYE_PATIENCE).is_err() {
                return;
            }
        }
        frontend::terminate(&mut self.socket.output);
        let _ = self.socket.send();
    }
}
