//! Where evq keeps files that are safe to delete.

use std::path::PathBuf;

/// The folder for one kind of them, if this user has a place for such files. It may not exist yet.
pub fn of(kind: &str) -> Option<PathBuf> {
    let absolute =
        |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let in_home = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
    let caches = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(in_home)))?;
    Some(caches.join("evq").join(kind))
}
