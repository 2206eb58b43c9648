//! The records that were read lately, with any changes since.

use crate::store::{Store, Stored};

/// Every claim reads the same few short records. These bounds keep all others from piling up.
pub const AT_MOST: usize = 8;
const LONGEST_BYTES: usize = 4096;

/// Each key with its value, or with none if it has no record.
#[derive(Default)]
pub struct Values(Vec<(String, Option<String>)>);

fn is_short(value: Option<&str>) -> bool {
    value.is_none_or(|value| value.len() <= LONGEST_BYTES)
}

impl Values {
    fn place_of(&self, key: &str) -> Option<usize> {
        self.0.iter().position(|(known, _)| known == key)
    }

    pub fn get(&mut self, store: &dyn Store, key: &str) -> Stored<Option<String>> {
        if let Some(place) = self.place_of(key) {
            return Ok(self.0[place].1.clone());
        }
        let value = store.get_record(key)?;
        if is_short(value.as_deref()) {
            self.0.truncate(AT_MOST - 1);
            self.0.insert(0, (key.into(), value.clone()));
        }
        Ok(value)
    }

    pub fn change(&mut self, key: &str, value: Option<&str>) {
        match self.place_of(key) {
            Some(place) if is_short(value) => self.0[place].1 = value.map(String::from),
            Some(place) => drop(self.0.remove(place)),
            None => {}
        }
    }
}
