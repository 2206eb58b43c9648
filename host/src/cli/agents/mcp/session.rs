//! What the server keeps for its agent between calls: above all, its leases.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};
use std::time::Duration;

use rmcp::model::RequestId;

use super::call::{Call, Io};
use super::parts::Parts;
use crate::cli::agents::Agent;
use crate::cli::console::tell;
use crate::error::{ErrorKind, Result};
use crate::request::{Attempts, Release, Renew, Request};
use crate::store::Location;
use crate::wit::{Output, Report};
use crate::{Options, Queue};

/// Some clients give up on a call after a minute.
const CALL_AT_MOST: Duration = Duration::from_secs(49);
/// A renewal or release that takes longer is given up, as calls wait behind it.
const UPKEEP_AT_MOST: Duration = Duration::from_secs(3);

pub struct Held {
    pub token: u64,
    /// False for a message.
    pub is_task: bool,
    /// The call that got it.
    pub request: RequestId,
}

pub struct Session {
    pub agent: Agent,
    pub parts: Mutex<Parts>,
    location: Location,
    options: Options,
    /// Calls run side by side, each on a connection from here or on a new one.
    idle_queues: Mutex<Vec<Queue>>,
    /// By event. It stays locked while a lease is changed, so that no renewal follows a lease's end.
    held: Mutex<BTreeMap<u64, Held>>,
    ending: AtomicBool,
    /// Each call holds this for reading, so that the end can wait for them all.
    calls: RwLock<()>,
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Session {
    pub fn new(agent: Agent, queue: Queue, location: Location, options: Options) -> Self {
        Session {
            agent,
            parts: Mutex::default(),
            location,
            options,
            idle_queues: Mutex::new(vec![queue]),
            held: Mutex::default(),
            ending: AtomicBool::new(false),
            calls: RwLock::default(),
        }
    }

    pub fn held(&self) -> MutexGuard<'_, BTreeMap<u64, Held>> {
        locked(&self.held)
    }

    pub fn attempt(&self, event: u64, held: &Held) -> Attempts {
        let group = self.agent.tasks.seeker.group.clone();
        Attempts { event: Some(event), token: Some(held.token), group, ..Attempts::default() }
    }

    /// Runs a request to its end, and returns its JSON lines.
    pub fn run(&self, request: impl Request, io: &mut Io) -> Result<String> {
        let idle = locked(&self.idle_queues).pop();
        let mut queue =
            idle.map_or_else(|| Queue::at(self.location.clone(), self.options.clone()), Ok)?;
        let mut text = String::new();
        let mut run = queue.start(Output::Json, request)?;
        loop {
            match run.next_lines(io) {
                Ok(Some(lines)) => text += &String::from_utf8_lossy(&lines),
                // The connection is not used again, as the file may have been replaced.
                Err(error) if !error.is_verdict() => return Err(error),
                _ => break,
            }
            run.report(Report::Delivered);
        }
        drop(run);
        locked(&self.idle_queues).push(queue);
        Ok(text)
    }

    /// Runs a tool, and returns the text of its reply or of its error.
    pub fn answer(
        &self,
        request: RequestId,
        is_cancelled: &dyn Fn() -> bool,
        tool: impl FnOnce(&mut Call) -> Result<String>,
    ) -> Result<String, String> {
        let _running = self.calls.read();
        let must_stop = || is_cancelled() || self.ending.load(Ordering::SeqCst);
        if must_stop() {
            return Err("the call was cancelled".into());
        }
        let mut call = Call { session: self, request, io: Io::new(CALL_AT_MOST, &must_stop) };
        let result = tool(&mut call);
        if is_cancelled() {
            self.release(|held| held.request == call.request);
        }
        let finish = |text: &str| {
            locked(&self.parts).first_part(format!("{}{}", call.io.remarks, text.trim_end()))
        };
        result.map(|text| finish(&text)).map_err(|error| finish(&error.to_string()))
    }

    pub fn renew(&self) {
        let mut io = Io::new(UPKEEP_AT_MOST, &|| false);
        self.held().retain(|&event, held| {
            let renewed =
                self.run(Renew { attempts: self.attempt(event, held), lease_ms: None }, &mut io);
            let error = renewed
                .err()
                .inspect(|error| tell(&format!("event {event} was not renewed: {error}")));
            error.is_none_or(|error| error.kind() != ErrorKind::Conflict)
        });
    }

    pub fn release(&self, chosen: impl Fn(&Held) -> bool) {
        let mut leases = self.held();
        let mut io = Io::new(UPKEEP_AT_MOST, &|| false);
        for (event, held) in leases.extract_if(.., |_, held| chosen(held)) {
            let request = Release { attempts: self.attempt(event, &held), ..Release::default() };
            if let Err(error) = self.run(request, &mut io) {
                tell(&format!("event {event} was not released: {error}"));
            }
        }
    }

    /// Stops the calls that still run, and then frees all that the agent holds.
    pub fn end(&self) {
        self.ending.store(true, Ordering::SeqCst);
        let _alone = self.calls.write();
        self.release(|_| true);
        locked(&self.idle_queues).clear();
    }
}
