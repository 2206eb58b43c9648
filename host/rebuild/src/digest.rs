//! A digest of all that the component is built from. Compilers differ in the bytes they emit, so
//! staleness is judged by the inputs.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::Result;
use sha2::{Digest, Sha256};

const SOURCES: [&str; 4] =
    ["guest/queue/Cargo.toml", "guest/queue/src", "wit/page.rs", "wit/queue"];

pub fn of_inputs(root: &Path) -> Result<String> {
    let mut hash = Sha256::new();
    for source in SOURCES {
        add_files(&mut hash, root, source)?;
    }
    for package in locked_dependencies(&fs::read_to_string(root.join("Cargo.lock"))?, "evq-guest") {
        hash.update(package);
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
fn locked_dependencies(lock: &str, package: &str) -> BTreeSet<String> {
    let packages: Vec<(String, Vec<&str>)> = lock
        .split("[[package]]")
        .skip(1)
        .map(|entry| {
            let field = |key: &str| {
                entry
                    .lines()
                    .find_map(|line| line.strip_prefix(key))
                    .unwrap_or("")
                    .trim_matches('"')
            };
            let dependencies =
                entry.lines().filter_map(|line| line.strip_prefix(" \"")?.strip_suffix("\","));
            (format!("{} {}", field("name = "), field("version = ")), dependencies.collect())
        })
        .collect();
    let (mut found, mut wanted) = (BTreeSet::new(), vec![package]);
    while let Some(name) = wanted.pop() {
        // A dependency carries its version only when the lock holds several.
        for (id, dependencies) in
            packages.iter().filter(|(id, _)| id == name || id.split(' ').next() == Some(name))
        {
            if found.insert(id.clone()) {
                wanted.extend(dependencies);
            }
        }
    }
    found
}
