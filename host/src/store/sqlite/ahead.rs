//! Reads the pages of a long walk on a second thread, while the component works on earlier ones.
//!
//! Only a walk toward a fixed end is read ahead. Its events exist already and never change, so an
//! earlier snapshot gives the same ones, and at most some that have been pruned since.

use std::path::Path;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::{self, JoinHandle};

use super::Sqlite;
use crate::wit::{Query, Scan};

/// A thread and a connection are worth starting for a walk of this many more pages.
const PAGES_LEFT_AT_LEAST: u64 = 8;
/// A smaller page is not part of a long walk, or not yet.
const PAGE_EVENTS_AT_LEAST: u32 = 1024;
const PAGES_WAITING: usize = 2;

pub struct ReadAhead {
    /// What the next scan answers.
    expected: Query,
    running: Option<(Receiver<Scan>, JoinHandle<()>)>,
}

/// Pages of very large events are left alone: several of them would take too much memory.
fn is_ordinary(query: &Query, scan: &Scan) -> bool {
    scan.events.text.len() < 2 * query.max_bytes as usize
}

impl ReadAhead {
    /// Goes on from an answered query, if that looks like part of a long walk.
    pub fn start(path: &Path, query: &Query, scan: &Scan) -> Option<Self> {
        let stride = scan.reached.saturating_sub(query.after).max(1);
        let long = !query.backward
            && query.record_key.is_none()
            && query.max_events >= PAGE_EVENTS_AT_LEAST
            && query.through <= scan.end
            && query.through.saturating_sub(scan.reached) / stride >= PAGES_LEFT_AT_LEAST;
        if !long || !is_ordinary(query, scan) {
            return None;
        }
        let expected = Query { after: scan.reached, ..query.clone() };
        let (mut store, mut query) = (Sqlite::new(path), expected.clone());
        let (sender, scans) = sync_channel(PAGES_WAITING);
        // It just ends at an error, which the walker's own read then meets and reports.
        let walk = move || {
            while let Ok(scan) = store.scan(&query) {
                let more = scan.reached < query.through && is_ordinary(&query, &scan);
                query.after = scan.reached;
                if sender.send(scan).is_err() || !more {
                    break;
                }
            }
        };
        let thread = thread::Builder::new().spawn(walk).ok()?;
        Some(ReadAhead { expected, running: Some((scans, thread)) })
    }

    /// The answer to `query`, if it is the one that was foreseen.
    pub fn take(&mut self, query: &Query) -> Option<Scan> {
        let (scans, _) = self.running.as_ref().filter(|_| *query == self.expected)?;
        scans.recv().ok().inspect(|scan| self.expected.after = scan.reached)
    }
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        if let Some((scans, thread)) = self.running.take() {
            drop(scans);
            let _ = thread.join();
        }
    }
}
