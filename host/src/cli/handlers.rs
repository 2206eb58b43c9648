//! The child processes of `work`.
//!
//! Each handler runs in the process group of a guard, a shell that only waits for its stdin to
//! close and then kills the group. So no handler, nor anything that one started, outlives this
//! process, however that dies. The shell never sees the command or the event.

use std::ffi::OsString;
use std::io::{self, Seek, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::wit::{Handler, HandlerOutcome, Report, Stop};

pub struct Handlers {
    command: Command,
    running: Vec<Running>,
    /// Guards whose last handler ended by itself.
    idle: Vec<Guard>,
}

struct Running {
    token: u64,
    child: Child,
    guard: Guard,
    stopped: bool,
}

struct Guard(Child);

impl Guard {
    fn start() -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", "trap '' HUP INT TERM; read line; kill -s KILL 0"])
            .env_clear()
            .process_group(0);
        Ok(Guard(shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?))
    }

    fn signal(&self, signal: Signal) {
        // The only failure is a group that has no members left.
        let _ = kill_process_group(Pid::from_child(&self.0), signal);
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let _ = self.0.wait();
    }
}

/// A stdin that holds all of `bytes` already, so that a handler that never reads it blocks nothing.
fn filled(bytes: &[u8]) -> io::Result<Stdio> {
    let (reader, mut writer) = io::pipe()?;
    rustix::io::ioctl_fionbio(&writer, true)?;
    if writer.write_all(bytes).is_ok() {
        return Ok(reader.into());
    }
    let mut file = tempfile::tempfile()?;
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file.into())
}

fn outcome(status: io::Result<ExitStatus>) -> HandlerOutcome {
    match status.map(|status| (status.code(), status.signal())) {
        Ok((Some(0), _)) => HandlerOutcome::Succeeded,
        Ok((Some(code), _)) => HandlerOutcome::Failed(format!("exit status {code}")),
        Ok((_, signal)) => {
            HandlerOutcome::Failed(format!("killed by signal {}", signal.unwrap_or(0)))
        }
        Err(error) => HandlerOutcome::Failed(format!("its end is unknown: {error}")),
    }
}

impl Handlers {
    pub fn new(
        program: &OsString,
        arguments: &[OsString],
        environment: Vec<(&str, OsString)>,
    ) -> Self {
        let mut command = Command::new(program);
        command.args(arguments).envs(environment).stdout(io::stderr());
        Handlers { command, running: Vec::new(), idle: Vec::new() }
    }

    pub fn start(&mut self, handler: &Handler) -> Result<(), String> {
        self.spawn(handler)
            .map_err(|error| format!("{}: {error}", self.command.get_program().display()))
    }

    fn spawn(&mut self, handler: &Handler) -> io::Result<()> {
        // A handler may have killed its own group.
        let alive = |mut guard: Guard| {
            guard.0.try_wait().is_ok_and(|ended| ended.is_none()).then_some(guard)
        };
        let guard = self.idle.pop().and_then(alive).map_or_else(Guard::start, Ok)?;
        let child = self
            .command
            .env("EVQ_EVENT_ID", handler.event.to_string())
            .env("EVQ_EVENT_TYPE", handler.event_type.replace('\0', "\u{fffd}"))
            .env("EVQ_ATTEMPT", handler.attempt.to_string())
            .env("EVQ_TOKEN", handler.token.to_string())
            .stdin(filled(&handler.input)?)
            .process_group(guard.0.id() as i32)
            .spawn()?;
        self.running.push(Running { token: handler.token, child, guard, stopped: false });
        Ok(())
    }

    pub fn stop(&mut self, Stop { token, force }: Stop) {
        if let Some(running) = self.running.iter_mut().find(|running| running.token == token) {
            running.stopped = true;
            running.guard.signal(if force { Signal::KILL } else { Signal::TERM });
            if force {
                // It may have left the group.
                let _ = running.child.kill();
            }
        }
    }

    /// Reports the handlers that have ended. What a stopped one started goes with it.
    pub fn reap(&mut self, reports: &mut Vec<Report>) {
        for index in (0..self.running.len()).rev() {
            if let Some(status) = self.running[index].child.try_wait().transpose() {
                let Running { token, guard, stopped, .. } = self.running.swap_remove(index);
                self.idle.extend((!stopped).then_some(guard));
                reports.push(Report::HandlerEnded((token, outcome(status))));
            }
        }
    }
}
