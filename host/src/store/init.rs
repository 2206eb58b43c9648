//! Readies a store for applications that push in their own transactions.

use std::time::Duration;

use super::{Location, Store, patiently};
use crate::error::{Error, Result};

/// Returns whether it changed anything.
pub fn init(location: &Location, patience: Duration) -> Result<bool> {
    let Some(mut store) = location.store() else {
        return Err(Error::refused("this is shelbi's folder, not a database", "give --db"));
    };
    patiently(&mut *store, patience, <dyn Store>::init)
}
