//! Hands the component's imports to a store or a folder.

use crate::store::{Folder, Store, Stored, failed};
use crate::wake::Bell;
use crate::wit::folder::FileInfo;
use crate::wit::transactions::{Begun, Read, Rows};
use crate::wit::{self, Change, Cursor, Entry, Intent, Lease, Mark, Page, Pushed, Query, Scan};

/// Where an instance's events are kept.
#[derive(Default)]
pub enum Backend {
    Store(Box<dyn Store>),
    Folder(Box<Folder>),
    /// For calls that touch no events.
    #[default]
    None,
}

impl Backend {
    pub fn source(&self) -> wit::Source {
        if matches!(self, Backend::Folder(_)) { wit::Source::Folder } else { wit::Source::Store }
    }

    pub fn bell(&mut self) -> Option<&mut dyn Bell> {
        match self {
            Backend::Store(store) => Some(store.bell()),
            Backend::Folder(folder) => Some(folder.bell()),
            Backend::None => None,
        }
    }

    pub fn before_step(&mut self, has_woken: bool) {
        if let Backend::Store(store) = self {
            store.before_step(has_woken);
        }
    }

    /// Something that the store wants a person to know.
    pub fn take_note(&mut self) -> Option<String> {
        if let Backend::Store(store) = self { store.take_note() } else { None }
    }

    /// Gives up any open transaction and locks.
    pub fn abandon(&mut self) {
        match self {
            Backend::Store(store) => store.rollback(),
            Backend::Folder(folder) => folder.unlock_all(),
            Backend::None => {}
        }
    }

    fn store(&mut self) -> Stored<&mut dyn Store> {
        match self {
            Backend::Store(store) => Ok(&mut **store),
            _ => Err(failed("no database is open", "give --db")),
        }
    }

    fn folder(&mut self) -> Result<&mut Folder, String> {
        if let Backend::Folder(folder) = self {
            Ok(folder)
        } else {
            Err("no folder is open".into())
        }
    }
}

impl wit::types::Host for Backend {}
impl wit::values::Host for Backend {}

impl wit::store::Host for Backend {
    fn begin(&mut self, intent: Intent) -> Stored<u64> {
        self.store()?.begin(intent)
    }
    fn commit(&mut self, changes: Vec<Change>, wake: bool) -> Stored<()> {
        self.store()?.commit(&changes, wake)
    }
    fn rollback(&mut self) {
        self.abandon();
    }
    fn read(&mut self, query: Query) -> Stored<Scan> {
        self.store()?.read(&query)
    }
    fn append(&mut self, events: Page, durable: bool) -> Stored<Vec<Pushed>> {
        self.store()?.append(&events, durable)
    }
    fn cursors(&mut self, worker: Option<String>) -> Stored<Vec<Cursor>> {
        self.store()?.cursors(worker.as_deref())
    }
    fn marks(&mut self, after: u64, through: u64, limit: u32) -> Stored<Vec<Mark>> {
        self.store()?.marks(after, through, limit)
    }
    fn leases(
        &mut self,
        group: String,
        after: u64,
        through: u64,
        limit: u32,
    ) -> Stored<Vec<Lease>> {
        self.store()?.leases(&group, after, through, limit)
    }
    fn unfinished(
        &mut self,
        group: String,
        due_at_ms: u64,
        event: u64,
        limit: u32,
    ) -> Stored<Vec<Lease>> {
        self.store()?.unfinished(&group, (due_at_ms, event), limit)
    }
    fn get_record(&mut self, key: String) -> Stored<Option<String>> {
        self.store()?.get_record(&key)
    }
    fn records(&mut self, prefix: String) -> Stored<Vec<Entry>> {
        self.store()?.records(&prefix)
    }
    fn size(&mut self) -> Stored<u64> {
        self.store()?.size()
    }
    fn vacuum(&mut self) -> Stored<()> {
        self.store()?.vacuum()
    }
}

impl wit::transactions::Host for Backend {
    fn begin(&mut self, intent: Intent, group: Option<String>, reads: Vec<Read>) -> Stored<Begun> {
        self.store()?.begin_with(intent, group.as_deref(), &reads)
    }
    fn confirm(&mut self) -> Stored<()> {
        self.store()?.confirm()
    }
    fn read_all(&mut self, reads: Vec<Read>) -> Stored<Vec<Rows>> {
        self.store()?.read_all(&reads)
    }
    fn setbacks(&mut self) -> u32 {
        self.store().map_or(0, Store::setbacks)
    }
    fn raise_format(&mut self, format: u32) -> Stored<()> {
        self.store()?.raise_format(format)
    }
}

/// The component takes a folder's errors as text.
fn with_causes(error: anyhow::Error) -> String {
    format!("{error:#}")
}

impl wit::folder::Host for Backend {
    fn stat(&mut self, path: String) -> Result<Option<FileInfo>, String> {
        self.folder()?.stat(&path).map_err(with_causes)
    }
    fn read_at(
        &mut self,
        path: String,
        offset: u64,
        length: u32,
    ) -> Result<Option<Vec<u8>>, String> {
        self.folder()?.read_at(&path, offset, length).map_err(with_causes)
    }
    fn names(&mut self, path: String) -> Result<Vec<String>, String> {
        self.folder()?.names(&path).map_err(with_causes)
    }
    fn replace(&mut self, path: String, content: Vec<u8>, durable: bool) -> Result<(), String> {
        self.folder()?.replace(&path, &content, durable).map_err(with_causes)
    }
    fn remove(&mut self, path: String) -> Result<(), String> {
        self.folder()?.remove(&path).map_err(with_causes)
    }
    fn try_lock(&mut self, path: String, exclusive: bool) -> Result<bool, String> {
        self.folder()?.try_lock(&path, exclusive).map_err(with_causes)
    }
    fn unlock(&mut self, path: String) {
        if let Ok(folder) = self.folder() {
            folder.unlock(&path);
        }
    }
    fn clock(&mut self) -> u64 {
        crate::store::wall_clock_ms()
    }
    fn process_id(&mut self) -> u32 {
        std::process::id()
    }
}
