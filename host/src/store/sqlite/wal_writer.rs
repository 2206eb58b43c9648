//! Stands between SQLite and its WAL for the length of one commit, to spare it writes and a sync.

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};

use rusqlite::Connection;
use rusqlite::ffi::{self, sqlite3_file, sqlite3_io_methods};

use super::frames::{Frames, Write};
use super::sql::run;

const WAL_HEADER_BYTES: i64 = 32;

/// The WAL's methods during the commit, and what they need.
#[repr(C)]
struct Writer<'a> {
    /// First, so that a pointer to it is a pointer to the whole.
    methods: sqlite3_io_methods,
    original: &'static sqlite3_io_methods,
    frames: &'a mut Frames,
    new_wal: bool,
}

/// Commits the open transaction of a connection in WAL mode. If it is the first in a new WAL, that
/// is not synced while it holds only its header.
pub fn commit(connection: &Connection, frames: &mut Frames, new_wal: bool) -> rusqlite::Result<()> {
    let wal = wal_of(connection);
    // SAFETY: `wal` is null or a file of the open connection, which this thread has alone.
    let original = unsafe { wal.as_ref() }.map_or(null(), |wal| wal.pMethods);
    // SAFETY: a file's methods are null if it is closed, and otherwise a static table.
    let Some(original) = (unsafe { original.as_ref() }) else { return run(connection, "COMMIT") };
    let methods = sqlite3_io_methods {
        xRead: Some(read),
        xWrite: Some(write),
        xTruncate: Some(truncate),
        xSync: Some(sync),
        xFileSize: Some(size),
        ..*original
    };
    frames.reset();
    let mut writer = Writer { methods, original, frames, new_wal };
    let changed = (&raw mut writer).cast_const().cast();
    // SAFETY: as above. The original is put back below, before `writer` goes. A commit is a call
    // into C, which does not unwind.
    unsafe { (*wal).pMethods = changed };
    let result = run(connection, "COMMIT");
    // SAFETY: as above. The file is looked up anew, in case a failed commit closed it.
    if let Some(wal) = unsafe { wal_of(connection).as_mut() }.filter(|wal| wal.pMethods == changed)
    {
        wal.pMethods = original;
    }
    result
}

fn wal_of(connection: &Connection) -> *mut sqlite3_file {
    let mut wal: *mut sqlite3_file = null_mut();
    // SAFETY: the connection is open, and this operation stores one pointer at its argument.
    unsafe {
        ffi::sqlite3_file_control(
            connection.handle(),
            c"main".as_ptr(),
            ffi::SQLITE_FCNTL_JOURNAL_POINTER,
            (&raw mut wal).cast(),
        )
    };
    wal
}

/// # Safety
///
/// `file` must be open, with the methods of a live `Writer` to which there is no other reference.
/// That is so whenever SQLite calls one of the functions below.
unsafe fn writer_of<'a>(file: *mut sqlite3_file) -> (&'a mut Writer<'a>, impl Write) {
    // SAFETY: the caller promises it.
    let writer = unsafe { &mut *(*file).pMethods.cast::<Writer>().cast_mut() };
    let original = writer.original;
    let write = move |bytes: &[u8], offset: i64| {
        let write = original.xWrite.ok_or(ffi::SQLITE_IOERR_WRITE)?;
        // SAFETY: the file is open, and the pointer and the length are those of one slice.
        match unsafe { write(file, bytes.as_ptr().cast(), bytes.len() as c_int, offset) } {
            ffi::SQLITE_OK => Ok(()),
            code => Err(code),
        }
    };
    (writer, write)
}

/// Writes out what has been gathered, and then lets `call` use one of the original methods.
///
/// # Safety
///
/// As for `writer_of`.
unsafe fn after_flush(
    file: *mut sqlite3_file,
    call: impl FnOnce(&Writer) -> Option<c_int>,
) -> c_int {
    // SAFETY: the caller promises it.
    let (writer, write) = unsafe { writer_of(file) };
    match writer.frames.flush(write) {
        Ok(()) => call(writer).unwrap_or(ffi::SQLITE_IOERR),
        Err(code) => code,
    }
}

unsafe extern "C" fn write(
    file: *mut sqlite3_file,
    from: *const c_void,
    count: c_int,
    offset: i64,
) -> c_int {
    // SAFETY: see `writer_of`.
    let (writer, write) = unsafe { writer_of(file) };
    // SAFETY: SQLite passes a buffer of so many bytes.
    let bytes = unsafe { std::slice::from_raw_parts(from.cast(), count as usize) };
    writer.frames.take(bytes, offset, write).err().unwrap_or(ffi::SQLITE_OK)
}

unsafe extern "C" fn read(
    file: *mut sqlite3_file,
    into: *mut c_void,
    count: c_int,
    offset: i64,
) -> c_int {
    // SAFETY: see `writer_of`. The original gets the arguments that SQLite meant for it.
    unsafe { after_flush(file, |writer| Some(writer.original.xRead?(file, into, count, offset))) }
}

unsafe extern "C" fn truncate(file: *mut sqlite3_file, size: i64) -> c_int {
    // SAFETY: as in `read`.
    unsafe { after_flush(file, |writer| Some(writer.original.xTruncate?(file, size))) }
}

unsafe extern "C" fn size(file: *mut sqlite3_file, into: *mut i64) -> c_int {
    // SAFETY: as in `read`.
    unsafe { after_flush(file, |writer| Some(writer.original.xFileSize?(file, into))) }
}

unsafe extern "C" fn sync(file: *mut sqlite3_file, flags: c_int) -> c_int {
    // SAFETY: as in `read`, and `size` outlives the call that fills it.
    unsafe {
        after_flush(file, |writer| {
            let mut size = 0;
            let is_bare = writer.new_wal
                && writer.original.xFileSize?(file, &mut size) == ffi::SQLITE_OK
                && size == WAL_HEADER_BYTES;
            Some(if is_bare { ffi::SQLITE_OK } else { writer.original.xSync?(file, flags) })
        })
    }
}
