//! A digest of all that a component is built from. Compilers differ in the bytes they emit, so
//! staleness is judged by the inputs.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use cargo_lock::Lockfile;
use sha2::{Digest, Sha256};

pub fn of_inputs(root: &Path, sources: &[&str], package: &str) -> Result<String> {
    let mut hash = Sha256::new();
    for source in sources {
        add_files(&mut hash, root, source)?;
    }
    let lock = Lockfile::load(root.join("Cargo.lock")).context("cannot read Cargo.lock")?;
    for dependency in locked_dependencies(&lock, package)? {
        hash.update(dependency);
    }
    Ok(format!("{:x}\n", hash.finalize()))
}

fn add_files(hash: &mut Sha256, root: &Path, path: &str) -> Result<()> {
    if root.join(path).is_file() {
        hash.update(format!(
            "{path}\0{}\0",
            fs::read_to_string(root.join(path))?.replace("\r\n", "\n")
        ));
        return Ok(());
    }
    let names: BTreeSet<_> = fs::read_dir(root.join(path))?
        .map(|entry| Ok(entry?.file_name()))
        .collect::<Result<_>>()?;
    let mut visible =
        names.iter().map(|name| name.to_string_lossy()).filter(|name| !name.starts_with('.'));
    visible.try_for_each(|name| add_files(hash, root, &format!("{path}/{name}")))
}

/// `name version` of a package and of all that it depends on.
fn locked_dependencies(lock: &Lockfile, name: &str) -> Result<BTreeSet<String>> {
    let root = lock.packages.iter().find(|package| package.name.as_str() == name);
    let mut wanted = vec![root.with_context(|| format!("Cargo.lock has no package {name}"))?];
    let mut found = BTreeSet::new();
    while let Some(package) = wanted.pop() {
        if found.insert(format!("{} {}", package.name, package.version)) {
            for dependency in &package.dependencies {
                wanted.extend(lock.packages.iter().filter(|other| dependency.matches(other)));
            }
        }
    }
    Ok(found)
}
