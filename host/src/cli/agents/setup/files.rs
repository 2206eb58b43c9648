//! Reads a client's file, and replaces it whole or not at all.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use encoding_rs::UTF_8;

/// Claude Code keeps its history beside its servers, so a real file may have some megabytes.
const BYTES_AT_MOST: u64 = 64 << 20;

pub struct Change {
    /// With symbolic links followed, so that they stay links.
    pub path: PathBuf,
    base: PathBuf,
    /// An empty text stands for no file.
    old: String,
    new: String,
}

impl Change {
    pub fn of(
        base: &Path,
        name: &str,
        may_leave_base: bool,
        edit: impl FnOnce(&str) -> Result<String>,
    ) -> Result<Self> {
        let path = resolved(&base.join(name))?;
        ensure!(
            may_leave_base || path.starts_with(base),
            "it leads outside the project, to {}",
            path.display()
        );
        let bytes = match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            file => {
                let file = file?;
                ensure!(file.is_file(), "it is not a file");
                ensure!(file.len() <= BYTES_AT_MOST, "it is larger than 64 MiB");
                fs::read(&path)?
            }
        };
        let (old, _, is_garbled) = UTF_8.decode(&bytes);
        ensure!(!is_garbled, "it is not UTF-8");
        Ok(Change { new: edit(&old)?, old: old.into(), path, base: base.into() })
    }

    pub fn kind(&self) -> &'static str {
        match (self.old.as_str(), self.new.as_str()) {
            (old, new) if old == new => "none",
            ("", _) => "create",
            (_, "") => "delete",
            _ => "edit",
        }
    }

    pub fn write(&self) -> io::Result<()> {
        let folder = self.path.parent().unwrap_or(&self.base);
        if self.old == self.new {
            return Ok(());
        }
        if self.new.is_empty() {
            fs::remove_file(&self.path)?;
            // Only an empty folder can be removed this way.
            for folder in folder
                .ancestors()
                .take_while(|folder| folder.starts_with(&self.base) && *folder != self.base)
            {
                let _ = fs::remove_dir(folder);
            }
            return Ok(());
        }
        fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        if let Ok(old) = self.path.metadata() {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(self.new.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&self.path)?;
        Ok(())
    }
}

/// Follows the symbolic links in a path whose end may not exist yet.
fn resolved(path: &Path) -> Result<PathBuf> {
    let existing = path
        .ancestors()
        .find(|part| part.symlink_metadata().is_ok())
        .context("it has no folder")?;
    let real =
        existing.canonicalize().with_context(|| format!("cannot follow {}", existing.display()))?;
    Ok(real.components().chain(path.strip_prefix(existing)?.components()).collect())
}
