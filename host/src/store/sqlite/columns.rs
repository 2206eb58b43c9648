//! Steps a query with fewer calls into SQLite than rusqlite makes, which for a long read are a third
//! of the work.

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Error, Result, ffi};

pub struct Columns<'a> {
    connection: &'a Connection,
    statement: *mut ffi::sqlite3_stmt,
}

impl<'a> Columns<'a> {
    /// `sql` has no parameters.
    pub fn of(connection: &'a Connection, sql: &str) -> Result<Self> {
        let mut columns = Columns { connection, statement: null_mut() };
        let (text, length) = (sql.as_ptr().cast(), sql.len() as c_int);
        // SAFETY: the connection is open, this thread has it alone, and `length` is that of `text`.
        let code = unsafe {
            ffi::sqlite3_prepare_v2(
                connection.handle(),
                text,
                length,
                &mut columns.statement,
                null_mut(),
            )
        };
        if code == ffi::SQLITE_OK { Ok(columns) } else { Err(columns.error(code)) }
    }

    fn error(&self, code: c_int) -> Error {
        // SAFETY: an open connection always has a message, which lasts until the next call on it.
        let message = unsafe { CStr::from_ptr(ffi::sqlite3_errmsg(self.connection.handle())) };
        Error::SqliteFailure(ffi::Error::new(code), Some(message.to_string_lossy().into()))
    }

    /// Moves to the next row, and answers whether there is one.
    pub fn advance(&mut self) -> Result<bool> {
        // SAFETY: the statement is prepared, and `&mut` means that no value of the last row is held.
        match unsafe { ffi::sqlite3_step(self.statement) } {
            ffi::SQLITE_ROW => Ok(true),
            ffi::SQLITE_DONE => Ok(false),
            code => Err(self.error(code)),
        }
    }

    /// Null if there is no such column, or no row.
    #[inline]
    pub fn get(&self, index: usize) -> ValueRef<'_> {
        // SAFETY: the value is not guarded by a lock, and needs none: a `Connection` is not shared
        // between threads. It is only ever read as the type that it has, so its bytes stay where they
        // are until the next step, which this borrow rules out.
        unsafe {
            let value = ffi::sqlite3_column_value(self.statement, index as c_int);
            let bytes = |start: *const u8| match start.is_null() {
                true => &[][..],
                false => {
                    std::slice::from_raw_parts(start, ffi::sqlite3_value_bytes(value) as usize)
                }
            };
            match ffi::sqlite3_value_type(value) {
                ffi::SQLITE_INTEGER => ValueRef::Integer(ffi::sqlite3_value_int64(value)),
                ffi::SQLITE_TEXT => ValueRef::Text(bytes(ffi::sqlite3_value_text(value))),
                ffi::SQLITE_FLOAT => ValueRef::Real(ffi::sqlite3_value_double(value)),
                ffi::SQLITE_BLOB => ValueRef::Blob(bytes(ffi::sqlite3_value_blob(value).cast())),
                _ => ValueRef::Null,
            }
        }
    }
}

impl Drop for Columns<'_> {
    fn drop(&mut self) {
        // SAFETY: the statement is prepared or null, and is not used again.
        unsafe { ffi::sqlite3_finalize(self.statement) };
    }
}
