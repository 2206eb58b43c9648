//! Makes this package's SQLite safe beside another one in the same process, such as Python's.
//!
//! SQLite takes POSIX locks, which belong to the process. So two copies of it do not see each other's
//! locks, and when either closes a file, the locks of both are gone. This module replaces some of the
//! system calls of our copy:
//!
//! - Its locks are those of an open file description. They conflict with the other copy's as if that
//!   were another process, and nobody else's `close` drops them.
//! - All its connections share one descriptor for a file, so that they share their locks as SQLite
//!   expects them to.
//! - That descriptor is closed only while nobody has a lock on the file.
//! - The child of a fork keeps no part of it, or the locks of a dead parent would live on.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rusqlite::ffi;

use crate::fork;

/// An open database or `-shm` file.
struct Descriptor {
    number: c_int,
    device: u64,
    inode: u64,
    /// `O_RDWR` or `O_RDONLY`.
    access: c_int,
    /// How many times SQLite has opened it and not yet closed it.
    users: usize,
}

static DESCRIPTORS: Mutex<Vec<Descriptor>> = Mutex::new(Vec::new());

thread_local! {
    static HELD_FOR_FORK: Cell<Option<MutexGuard<'static, Vec<Descriptor>>>> = const { Cell::new(None) };
}

fn descriptors() -> MutexGuard<'static, Vec<Descriptor>> {
    DESCRIPTORS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Must come before the first connection.
pub fn install() -> io::Result<()> {
    let replacements: [(&CStr, *const ()); 6] = [
        (c"open", open as _),
        (c"close", close as _),
        (c"fcntl", fcntl as _),
        (c"mmap", mmap as _),
        (c"stat", stat as _),
        (c"fstat", fstat as _),
    ];
    // SAFETY: this initializes SQLite, and returns null or its default file system, which is static.
    let system = unsafe { ffi::sqlite3_vfs_find(std::ptr::null()) };
    // SAFETY: as above.
    let set = unsafe { system.as_ref() }.and_then(|system| system.xSetSystemCall);
    for (name, function) in replacements {
        // SAFETY: SQLite casts each pointer back to the type of the call that it replaces. `fcntl`
        // is variadic, and Linux passes its one further argument as it would a declared one.
        let code = set.map(|set| unsafe {
            let function = std::mem::transmute::<*const (), ffi::sqlite3_syscall_ptr>(function);
            set(system, name.as_ptr(), function)
        });
        if code != Some(ffi::SQLITE_OK) {
            return Err(io::Error::other(format!("evq's SQLite has no {name:?} to replace")));
        }
    }
    Ok(())
}

fn status_of(number: c_int) -> Option<libc::stat> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: `fstat` takes any number, and has filled `status` if it returns 0.
    unsafe { (libc::fstat(number, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }
}

fn status_at(path: &CStr) -> Option<libc::stat> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: the path ends with a NUL, and `stat` has filled `status` if it returns 0.
    unsafe { (libc::stat(path.as_ptr(), status.as_mut_ptr()) == 0).then(|| status.assume_init()) }
}

/// Sets a lock on all of a file, and returns whether that worked.
fn lock_all(number: c_int, kind: c_int) -> bool {
    let whence = libc::SEEK_SET as _;
    let lock = libc::flock { l_type: kind as _, l_whence: whence, l_start: 0, l_len: 0, l_pid: 0 };
    // SAFETY: this command reads one `flock`.
    unsafe { libc::fcntl(number, libc::F_OFD_SETLK, &lock) == 0 }
}

impl Descriptor {
    fn is_for(&self, file: &libc::stat, access: c_int) -> bool {
        (self.device, self.inode, self.access) == (file.st_dev, file.st_ino, access)
    }

    /// Closes it if that can cost the other SQLite no lock, and returns whether it did.
    fn close_if_harmless(&self) -> bool {
        let is_deleted = || status_of(self.number).is_some_and(|file| file.st_nlink == 0);
        // While this lock is held nobody else has one, and `close` frees it last.
        let is_harmless = lock_all(self.number, libc::F_WRLCK) || is_deleted();
        // SAFETY: the descriptor is this module's, and has no users.
        is_harmless && unsafe { libc::close(self.number) } <= 0
    }
}

unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    // SAFETY: SQLite passes a path that ends with a NUL.
    let path = unsafe { CStr::from_ptr(path) };
    // SAFETY: as above.
    let open_anew = || unsafe { libc::open(path.as_ptr(), flags, mode) };
    let has_no_locks = [&b"-wal"[..], b"-journal"].iter().any(|end| path.to_bytes().ends_with(end));
    // A database may have such a name too, but it then has no other beside it.
    let is_side_file = has_no_locks && is_beside_database(path);
    if is_side_file || flags & libc::O_EXCL != 0 {
        return open_anew();
    }
    let access = flags & libc::O_ACCMODE;
    let mut descriptors = descriptors();
    let find = |all: &[Descriptor], file| all.iter().position(|it| it.is_for(&file, access));
    let mut found = status_at(path).and_then(|file| find(&descriptors, file));
    if found.is_none() {
        let number = open_anew();
        let file = (number >= 0).then(|| status_of(number)).flatten();
        let Some(file) = file.filter(|file| file.st_mode & libc::S_IFMT == libc::S_IFREG) else {
            return number;
        };
        let device = file.st_dev;
        let inode = file.st_ino;
        descriptors.push(Descriptor { number, device, inode, access, users: 0 });
        // If a file that is open got this name meanwhile, its first descriptor is found.
        found = find(&descriptors, file);
    }
    found.map_or(-1, |index| {
        descriptors[index].users += 1;
        descriptors[index].number
    })
}

/// Whether the path up to its last `-` names a file.
fn is_beside_database(path: &CStr) -> bool {
    let bytes = path.to_bytes();
    let stem = &bytes[..bytes.iter().rposition(|&byte| byte == b'-').unwrap_or(0)];
    std::ffi::CString::new(stem).is_ok_and(|stem| status_at(&stem).is_some())
}

unsafe extern "C" fn close(number: c_int) -> c_int {
    let mut descriptors = descriptors();
    let Some(descriptor) = descriptors.iter_mut().find(|it| it.number == number) else {
        // SAFETY: SQLite owns this descriptor, and is done with it.
        return unsafe { libc::close(number) };
    };
    descriptor.users -= 1;
    if descriptor.users == 0 {
        lock_all(number, libc::F_UNLCK);
    }
    // Those that had to stay open earlier go once their files are deleted.
    descriptors.retain(|it| {
        let may_go =
            || it.number == number || status_of(it.number).is_some_and(|it| it.st_nlink == 0);
        !(it.users == 0 && may_go() && it.close_if_harmless())
    });
    0
}

unsafe extern "C" fn fcntl(number: c_int, command: c_int, argument: *mut c_void) -> c_int {
    let replacement = match command {
        libc::F_GETLK => libc::F_OFD_GETLK,
        libc::F_SETLK => libc::F_OFD_SETLK,
        libc::F_SETLKW => libc::F_OFD_SETLKW,
        // SAFETY: the call is SQLite's, unchanged.
        _ => return unsafe { libc::fcntl(number, command, argument) },
    };
    // SAFETY: with these commands SQLite passes a `flock` that may be written. It leaves the field
    // for a process unset, and their replacements demand a 0 there.
    unsafe {
        (&raw mut (*argument.cast::<libc::flock>()).l_pid).write(0);
        libc::fcntl(number, replacement, argument)
    }
}

/// A mapping keeps its file's description open, and with that its locks.
unsafe extern "C" fn mmap(
    wish: *mut c_void,
    length: usize,
    protection: c_int,
    flags: c_int,
    number: c_int,
    offset: libc::off_t,
) -> *mut c_void {
    let _no_fork_meanwhile = descriptors();
    // SAFETY: the call is SQLite's, unchanged. The advice is for that same mapping, which a child
    // never touches.
    unsafe {
        let address = libc::mmap(wish, length, protection, flags, number, offset);
        if address != libc::MAP_FAILED {
            libc::madvise(address, length, libc::MADV_DONTFORK);
        }
        address
    }
}

/// SQLite remembers the locks and the shared memory of each file by its device and inode. In the
/// child of a fork it must not find the parent's, so each generation sees other devices.
///
/// # Safety
///
/// If `code` is 0, `status` must have been filled.
unsafe fn on_own_device(code: c_int, status: *mut libc::stat) -> c_int {
    if code == 0 {
        // SAFETY: the caller promises it.
        unsafe { (*status).st_dev ^= fork::generation() << 48 };
    }
    code
}

unsafe extern "C" fn stat(path: *const c_char, status: *mut libc::stat) -> c_int {
    // SAFETY: the call is SQLite's, unchanged.
    unsafe { on_own_device(libc::stat(path, status), status) }
}

unsafe extern "C" fn fstat(number: c_int, status: *mut libc::stat) -> c_int {
    // SAFETY: the call is SQLite's, unchanged.
    unsafe { on_own_device(libc::fstat(number, status), status) }
}

pub fn before_fork() {
    HELD_FOR_FORK.set(Some(descriptors()));
}

pub fn after_fork_in_parent() {
    drop(HELD_FOR_FORK.take());
}

/// A child has no POSIX locks yet, so closing is harmless.
pub fn after_fork_in_child() {
    for descriptor in HELD_FOR_FORK.take().iter_mut().flat_map(|all| all.drain(..)) {
        // SAFETY: only inherited connections know this descriptor, and those are never used.
        unsafe { libc::close(descriptor.number) };
    }
}
