//! The host's `store` and `folder`, behind the traits that the rules use.

use crate::bindings::evq::queue::{folder, store};
use crate::shelbi::Folder;
use crate::store::{Conventions, Store, Stored};
use crate::wit::{Change, Cursor, Entry, FileInfo, Intent, Lease, Mark, Page, Pushed, Query, Scan};
#[cfg(not(feature = "portable"))]
use crate::{bindings::evq::store::transactions, wit};

pub struct Host;

impl Conventions for Host {}

impl Store for Host {
    fn begin(&self, intent: Intent) -> Stored<u64> {
        store::begin(intent)
    }
    fn commit(&self, changes: &[Change], wake: bool) -> Stored<()> {
        store::commit(changes, wake)
    }
    fn rollback(&self) {
        store::rollback();
    }
    fn read(&self, query: &Query) -> Stored<Scan> {
        store::read(query)
    }
    fn append(&self, events: &Page, durable: bool) -> Stored<Vec<Pushed>> {
        store::append(events, durable)
    }
    fn cursors(&self, worker: Option<&str>) -> Stored<Vec<Cursor>> {
        store::cursors(worker)
    }
    fn marks(&self, after: u64, through: u64, limit: u32) -> Stored<Vec<Mark>> {
        store::marks(after, through, limit)
    }
    fn leases(&self, group: &str, after: u64, through: u64, limit: u32) -> Stored<Vec<Lease>> {
        store::leases(group, after, through, limit)
    }
    fn unfinished(&self, group: &str, after: (u64, u64), limit: u32) -> Stored<Vec<Lease>> {
        store::unfinished(group, after.0, after.1, limit)
    }
    fn get_record(&self, key: &str) -> Stored<Option<String>> {
        store::get_record(key)
    }
    fn records(&self, prefix: &str) -> Stored<Vec<Entry>> {
        store::records(prefix)
    }
    fn size(&self) -> Stored<u64> {
        store::size()
    }
    fn vacuum(&self) -> Stored<()> {
        store::vacuum()
    }

    // The portable build keeps the trait's own versions of these. As it then never calls
    // `transactions`, its component does not import that.
    #[cfg(not(feature = "portable"))]
    fn begin_with(
        &self,
        intent: Intent,
        group: Option<&str>,
        reads: &[wit::Read],
    ) -> Stored<wit::Begun> {
        transactions::begin(intent, group, reads)
    }
    #[cfg(not(feature = "portable"))]
    fn confirm(&self) -> Stored<()> {
        transactions::confirm()
    }
    #[cfg(not(feature = "portable"))]
    fn read_all(&self, reads: &[wit::Read]) -> Stored<Vec<wit::Rows>> {
        transactions::read_all(reads)
    }
    #[cfg(not(feature = "portable"))]
    fn setbacks(&self) -> u32 {
        transactions::setbacks()
    }
    #[cfg(not(feature = "portable"))]
    fn raise_format(&self, format: u32) -> Stored<()> {
        transactions::raise_format(format)
    }
}

impl Folder for Host {
    fn stat(&self, path: &str) -> Result<Option<FileInfo>, String> {
        folder::stat(path)
    }
    fn read_at(&self, path: &str, offset: u64, length: u32) -> Result<Option<Vec<u8>>, String> {
        folder::read_at(path, offset, length)
    }
    fn names(&self, path: &str) -> Result<Vec<String>, String> {
        folder::names(path)
    }
    fn replace(&self, path: &str, content: &[u8], durable: bool) -> Result<(), String> {
        folder::replace(path, content, durable)
    }
    fn remove(&self, path: &str) -> Result<(), String> {
        folder::remove(path)
    }
    fn try_lock(&self, path: &str, exclusive: bool) -> Result<bool, String> {
        folder::try_lock(path, exclusive)
    }
    fn unlock(&self, path: &str) {
        folder::unlock(path);
    }
    fn clock(&self) -> u64 {
        folder::clock()
    }
    fn process_id(&self) -> u32 {
        folder::process_id()
    }
}
