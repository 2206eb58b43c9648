//! The global flags, and which store they mean.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use clap::{Args, ValueEnum};
use encoding_rs::UTF_8;

use super::shelbi;
use crate::error::{Error, Result};
use crate::request::values::duration;
use crate::store::Location;
use crate::{Durability, Options};

pub const DEFAULT_DATABASE: &str = "events.db";

#[derive(Clone, Copy, ValueEnum)]
enum Sync {
    Full,
    Normal,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Global flags", next_display_order = 100)]
pub struct Globals {
    /// A SQLite file or a postgres:// URL [env: EVQ_DB] [default: events.db]
    #[arg(long, global = true, value_name = "PATH|URL")]
    db: Option<OsString>,
    /// shelbi's folder, in place of a database
    #[arg(long, global = true, value_name = "DIR", hide = true)]
    root: Option<PathBuf>,
    /// The project to push to or read [env: EVQ_PROJECT]
    #[arg(long, short, global = true, value_name = "NAME")]
    pub project: Option<String>,
    /// With normal, a power cut may lose the last events [env: EVQ_SYNC] [default: full]
    #[arg(long, global = true, value_name = "MODE")]
    sync: Option<Sync>,
    /// How long to wait for another writer [default: 30s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = duration)]
    lock_timeout: Option<u64>,
    /// shelbi takes this everywhere, and evq has no question to answer with it
    #[arg(long, short, global = true, hide = true)]
    yes: bool,
}

/// Whose command was typed: that tool's default store comes before evq's own.
#[derive(Clone, Copy)]
pub enum Spelling {
    Own,
    Spoolctl,
    Shelbi,
}

/// An environment variable. An empty one counts as unset.
pub fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

pub fn text_variable(name: &str) -> Option<String> {
    variable(name).map(|value| value.to_string_lossy().into_owned())
}

impl Globals {
    pub fn project(&self) -> Option<String> {
        self.project.clone().or_else(|| text_variable("EVQ_PROJECT"))
    }

    /// These flags, with `database` as the store unless one of them names another.
    pub fn or_database(&self, database: Option<OsString>) -> Self {
        let db = self.db.clone().or(database.filter(|_| self.root.is_none()));
        Globals { db, ..self.clone() }
    }

    /// The store, and whether it is only the last default.
    pub fn location(&self, spelling: Spelling) -> Result<(Location, bool)> {
        let root = self.root.as_deref().map(shelbi::expand_home);
        let chosen = match (&self.db, &root, spelling) {
            (Some(_), Some(_), _) => {
                return Err(Error::invalid(
                    "--db and --root both name a store",
                    "give one of them",
                ));
            }
            (Some(database), ..) => Some(Location::database(database)),
            (_, Some(file), _) if file.is_file() => {
                let message =
                    format!("{} is a file, and --root takes shelbi's folder", file.display());
                return Err(Error::invalid(message, "give a database with --db"));
            }
            (_, Some(folder), _) => Some(Location::folder(folder)),
            _ if let Some(database) = variable("EVQ_DB") => Some(Location::database(&database)),
            (.., Spelling::Spoolctl) => {
                spoolctl_default()?.map(|path| Location::database(path.as_os_str()))
            }
            (.., Spelling::Shelbi) => {
                shelbi::default_root().map(|folder| Location::folder(&folder))
            }
            (.., Spelling::Own) => None,
        };
        let by_default = chosen.is_none();
        Ok((chosen.unwrap_or_else(|| Location::database(DEFAULT_DATABASE.as_ref()))?, by_default))
    }

    pub fn lock_timeout(&self) -> Option<Duration> {
        self.lock_timeout.map(Duration::from_millis)
    }

    pub fn options(&self) -> Result<Options> {
        let from_variable = || text_variable("EVQ_SYNC").map(|mode| Sync::from_str(&mode, true));
        let durability = match self.sync.map(Ok).or_else(from_variable) {
            None | Some(Ok(Sync::Full)) => Durability::Full,
            Some(Ok(Sync::Normal)) => Durability::Normal,
            Some(Err(_)) => {
                return Err(Error::invalid(
                    "EVQ_SYNC has an unknown mode",
                    "set it to full or normal",
                ));
            }
        };
        Ok(self
            .lock_timeout()
            .into_iter()
            .fold(Options::new().durability(durability), Options::lock_timeout))
    }
}

#[derive(serde::Deserialize)]
struct SpoolctlConfig {
    db_path: Option<PathBuf>,
}

fn spoolctl_default() -> Result<Option<PathBuf>> {
    if let Some(path) = variable("SPOOLCTL_DB") {
        return Ok(Some(path.into()));
    }
    let folder = Path::new(".spoolctl");
    if let Ok(bytes) = fs::read(folder.join("config.json")) {
        let config: SpoolctlConfig =
            serde_json::from_str(&UTF_8.decode(&bytes).0).map_err(|error| {
                Error::invalid(
                    format!(
                        ".spoolctl/config.json is not valid JSON with a path as db_path: {error}"
                    ),
                    "mend it, or give --db",
                )
            })?;
        if let Some(path) = config.db_path {
            return Ok(Some(folder.join(path)));
        }
    }
    Ok(Some(folder.join("queue.db")).filter(|path| path.exists()))
}
