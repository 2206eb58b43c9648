//! A socket for the asynchronous client, and a way to wait on it without a runtime. The driver's
//! one `poll` can then wait for notifications beside signals and handlers.

use std::io::{self, ErrorKind};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::sockopt;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// A peer that vanished is noticed after a few of these.
const PROBE_EVERY: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Socket(Arc<Shared>);

struct Shared {
    fd: OwnedFd,
    woken: AtomicBool,
    write_blocked: AtomicBool,
}

impl Wake for Shared {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, Relaxed);
    }
}

fn connect_tcp(host: &str, port: u16, timeout: Duration) -> io::Result<OwnedFd> {
    let mut result = Err(ErrorKind::NotFound.into());
    for address in (host, port).to_socket_addrs()? {
        result = result.or_else(|_: io::Error| TcpStream::connect_timeout(&address, timeout));
    }
    let stream = result?;
    stream.set_nodelay(true)?;
    sockopt::set_socket_keepalive(&stream, true)?;
    sockopt::set_tcp_keepidle(&stream, PROBE_EVERY)?;
    sockopt::set_tcp_keepintvl(&stream, PROBE_EVERY)?;
    sockopt::set_tcp_keepcnt(&stream, 3)?;
    Ok(stream.into())
}

impl Socket {
    /// A host that starts with `/` is the folder of a Unix socket.
    pub fn connect(host: &str, port: u16, timeout: Duration) -> io::Result<Self> {
        let fd = match host.starts_with('/') {
            true => UnixStream::connect(format!("{host}/.s.PGSQL.{port}"))?.into(),
            false => connect_tcp(host, port, timeout)?,
        };
        rustix::io::ioctl_fionbio(&fd, true)?;
        Ok(Socket(Arc::new(Shared { fd, woken: false.into(), write_blocked: false.into() })))
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.0.fd.as_fd()
    }

    /// Polls until that is ready. Answers none if the socket stays silent for `patience`.
    pub fn block_on<T>(
        &self,
        patience: Option<Duration>,
        mut poll: impl FnMut(&mut Context) -> Poll<T>,
    ) -> Option<T> {
        let waker = Waker::from(Arc::clone(&self.0));
        let timeout = patience.and_then(|time| Timespec::try_from(time).ok());
        loop {
            self.0.woken.store(false, Relaxed);
            if let Poll::Ready(result) = poll(&mut Context::from_waker(&waker)) {
                return Some(result);
            }
            if !self.0.woken.load(Relaxed) {
                let output = if self.0.write_blocked.swap(false, Relaxed) {
                    PollFlags::OUT
                } else {
                    PollFlags::empty()
                };
                if rustix::event::poll(
                    &mut [PollFd::new(&self.0.fd, PollFlags::IN | output)],
                    timeout.as_ref(),
                ) == Ok(0)
                {
                    return None;
                }
            }
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        // The buffer may have grown for a large message, and zeroing it all would be slow.
        let room = buffer.initialize_unfilled_to(buffer.remaining().min(64 << 10));
        match rustix::io::read(&self.0.fd, room) {
            Err(Errno::AGAIN | Errno::INTR) => Poll::Pending,
            result => Poll::Ready(result.map(|count| buffer.advance(count)).map_err(Into::into)),
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        match rustix::io::write(&self.0.fd, bytes) {
            Err(Errno::AGAIN | Errno::INTR) => {
                self.0.write_blocked.store(true, Relaxed);
                Poll::Pending
            }
            result => Poll::Ready(Ok(result?)),
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
