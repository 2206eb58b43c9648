//! Compiled plugins, kept per user.
//!
//! An entry is machine code that will be run, so it is used only if it belongs to this user, nobody
//! else can write to it, and its checksum fits both its content and its key.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

use anyhow::Result;
use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

use super::engine_error;

const CHECKSUM_BYTES: usize = 32;
/// Room for a dozen plugins that each carry an interpreter.
const KEPT_BYTES: u64 = 512 << 20;

pub fn get_or_compile(
    engine: &Engine,
    wasm: &[u8],
    compile: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Component> {
    let mut engine_hash = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut engine_hash);
    let key = format!("{:x}-{:016x}", Sha256::digest(wasm), engine_hash.finish());
    let folder = crate::cache_folder::of("plugins");
    if let Some(file) = folder.as_ref().and_then(|folder| fetch(folder, &key)) {
        // By its descriptor, so that it is the file that was checked.
        let path = format!("/dev/fd/{}", file.as_raw_fd());
        // SAFETY: `fetch` checked that this user's evq wrote these very bytes, from the engine's
        // output. They stay as they are while mapped: evq replaces an entry only by a rename.
        if let Ok(component) = unsafe { Component::deserialize_file(engine, path) } {
            return Ok(component);
        }
    }
    let code = compile()?;
    // Without a cache, the plugin is just compiled again next time.
    let _ = folder.map(|folder| keep(&folder, &key, &code));
    // SAFETY: the engine has just produced these bytes.
    unsafe { Component::deserialize(engine, code) }.map_err(engine_error)
}

fn is_private(file: &Metadata) -> bool {
    file.uid() == rustix::process::geteuid().as_raw() && file.mode() & 0o022 == 0
}

fn checksum(key: &str, mut code: impl Read) -> io::Result<[u8; CHECKSUM_BYTES]> {
    let mut hash = Sha256::new_with_prefix(key);
    io::copy(&mut code, &mut hash)?;
    Ok(hash.finalize().into())
}

/// A sound entry: the code, and after it the checksum.
fn fetch(folder: &Path, key: &str) -> Option<File> {
    folder.metadata().ok().filter(is_private)?;
    let mut file = File::open(folder.join(key)).ok()?;
    let length =
        file.metadata().ok().filter(is_private)?.len().checked_sub(CHECKSUM_BYTES as u64)?;
    let found = checksum(key, (&file).take(length)).ok()?;
    let mut stored = [0; CHECKSUM_BYTES];
    file.read_exact(&mut stored).ok()?;
    (found == stored).then_some(file)
}

fn keep(folder: &Path, key: &str, code: &[u8]) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    if is_private(&folder.metadata()?) {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(code)?;
        file.write_all(&checksum(key, code)?)?;
        file.persist(folder.join(key))?;
        evict(folder)?;
    }
    Ok(())
}

/// Removes the entries that were used longest ago. One that is running stays mapped.
fn evict(folder: &Path) -> io::Result<()> {
    let entries = fs::read_dir(folder)?.flatten();
    let mut entries =
        Vec::from_iter(entries.filter_map(|it| Some((it.path(), it.metadata().ok()?))));
    entries.sort_by_key(|(_, file)| Reverse(file.atime().max(file.mtime())));
    let mut total_bytes = 0;
    for (path, file) in entries {
        total_bytes += file.len();
        if total_bytes > KEPT_BYTES {
            // Another process may have been quicker.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}
