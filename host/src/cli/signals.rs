//! Turns signals into news.
//!
//! A follower must hear a signal even inside a blocked write, so its handlers interrupt system calls
//! rather than restart them. That rules out the usual crates.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering::SeqCst};

use libc::c_int;
use rustix::event::{PollFd, PollFlags};

use crate::error::{Error, Result};

const ENDING: [(c_int, &str); 3] =
    [(libc::SIGINT, "SIGINT"), (libc::SIGTERM, "SIGTERM"), (libc::SIGHUP, "SIGHUP")];

/// The write end of the pipe that wakes a sleep. It is never closed.
static PIPE: AtomicI32 = AtomicI32::new(-1);
static COUNT: AtomicUsize = AtomicUsize::new(0);
static LATEST: AtomicI32 = AtomicI32::new(0);
static CHILD_ENDED: AtomicBool = AtomicBool::new(false);
static OVERDUE: AtomicBool = AtomicBool::new(false);

extern "C" fn handle(signal: c_int) {
    let errno = errno::errno();
    match signal {
        libc::SIGXFSZ => return,
        libc::SIGCHLD => CHILD_ENDED.store(true, SeqCst),
        _ => {
            OVERDUE.store(signal == libc::SIGALRM, SeqCst);
            if signal != libc::SIGALRM {
                LATEST.store(signal, SeqCst);
                COUNT.fetch_add(1, SeqCst);
            }
            // From now on every blocked call is interrupted within a second.
            // SAFETY: `alarm` is async-signal-safe and has no preconditions.
            unsafe { libc::alarm(1) };
        }
    }
    // SAFETY: `write` is async-signal-safe, the buffer is static, and the pipe never closes or blocks.
    unsafe { libc::write(PIPE.load(SeqCst), c"!".as_ptr().cast(), 1) };
    errno::set_errno(errno);
}

/// Answers the handler that was in place.
fn install(signal: c_int, handler: libc::sighandler_t, flags: c_int) -> libc::sighandler_t {
    // SAFETY: all zeroes is a valid `sigaction`, and every handler given here is async-signal-safe.
    unsafe {
        let (mut new, mut old): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        (new.sa_sigaction, new.sa_flags) = (handler, flags);
        libc::sigaction(signal, &new, &mut old);
        old.sa_sigaction
    }
}

fn catch(signal: c_int, flags: c_int) -> libc::sighandler_t {
    install(signal, handle as *const () as libc::sighandler_t, flags)
}

/// Makes a write past `ulimit -f` fail like one to a full disk. Children get the default again.
pub fn survive_file_size_limit() {
    catch(libc::SIGXFSZ, libc::SA_RESTART);
}

/// Whether the process was asked to end.
pub fn came() -> bool {
    COUNT.load(SeqCst) > 0
}

/// Whether that was more than a second ago.
pub fn overdue() -> bool {
    OVERDUE.load(SeqCst)
}

pub struct Signals {
    pipe: OwnedFd,
    collected: usize,
}

impl Signals {
    pub fn catch() -> Result<Self> {
        let open = || {
            let (reader, writer) = std::io::pipe()?;
            rustix::io::ioctl_fionbio(&reader, true)?;
            rustix::io::ioctl_fionbio(&writer, true)?;
            PIPE.store(writer.as_raw_fd(), SeqCst);
            std::mem::forget(writer);
            std::io::Result::Ok(reader.into())
        };
        let pipe = open().map_err(|error| {
            Error::storage(format!("cannot make a pipe: {error}"), "close some files")
        })?;
        catch(libc::SIGALRM, 0);
        catch(libc::SIGCHLD, libc::SA_RESTART | libc::SA_NOCLDSTOP);
        for (signal, _) in ENDING {
            // Under `nohup`, a hang-up stays ignored.
            if catch(signal, 0) == libc::SIG_IGN && signal == libc::SIGHUP {
                install(signal, libc::SIG_IGN, 0);
            }
        }
        Ok(Signals { pipe, collected: 0 })
    }

    pub fn watched(&self) -> PollFd<'_> {
        PollFd::new(&self.pipe, PollFlags::IN)
    }

    /// Names each signal since the last call, and answers whether a child has ended since.
    pub fn collect(&mut self, woken: bool, mut receive: impl FnMut(&str)) -> bool {
        if woken {
            // What is left in the pipe only causes another harmless wake-up.
            let _ = rustix::io::read(&self.pipe, &mut [0; 256]);
        }
        while self.collected < COUNT.load(SeqCst) {
            self.collected += 1;
            let latest = LATEST.load(SeqCst);
            receive(
                ENDING
                    .iter()
                    .find(|(signal, _)| *signal == latest)
                    .map_or("signal", |(_, name)| name),
            );
        }
        CHILD_ENDED.swap(false, SeqCst)
    }
}
