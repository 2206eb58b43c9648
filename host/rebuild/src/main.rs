//! `cargo run --bin evq-rebuild`: builds those of the components in `host/component` whose inputs
//! have changed, or with names such as `full ready`, those. It records the digest of each one's inputs.
//! docs/development.md says what must be installed. `EVQ_WASM_CARGO` names another `cargo` to use.

mod digest;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

struct Component {
    name: &'static str,
    package: &'static str,
    features: &'static str,
    target: &'static str,
    /// Files and folders, beside those of the rules.
    sources: &'static [&'static str],
}

const BARE: &str = "wasm32-unknown-unknown";
const RULES: [&str; 6] = [
    "guest/queue/Cargo.toml",
    "guest/queue/src",
    "wit/page.rs",
    "wit/queue",
    "wit/requests",
    "wit/store",
];
const COMPONENTS: [Component; 3] = [
    Component { name: "full", package: "evq-guest", features: "", target: BARE, sources: &[] },
    Component {
        name: "queue",
        package: "evq-guest",
        features: "portable",
        target: BARE,
        sources: &[],
    },
    Component {
        name: "ready",
        package: "evq-ready",
        features: "",
        target: "wasm32-wasip2",
        sources: &[
            "guest/ready/Cargo.toml",
            "guest/ready/src",
            "host/schema/sqlite",
            "host/schema/sqlite-0.sql",
            "host/schema/sqlite-1.sql",
            "host/schema/sqlite-header.sql",
            "host/src/store/common.rs",
            "host/src/store/sqlite/append.rs",
            "host/src/store/sqlite/changes.rs",
            "host/src/store/sqlite/columns.rs",
            "host/src/store/sqlite/layout.rs",
            "host/src/store/sqlite/read.rs",
            "host/src/store/sqlite/shared.rs",
            "host/src/store/sqlite/sql.rs",
            "host/src/store/sqlite/state.rs",
            "host/src/store/sqlite/turns.rs",
            "wit/ready",
        ],
    },
];
/// SQLite is compiled against Debian's `wasi-libc`, and without the parts that the store never uses.
const C_SETTINGS: [(&str, &str); 3] = [
    ("CC_wasm32_wasip2", "clang"),
    ("CFLAGS_wasm32_wasip2", "--target=wasm32-wasi --sysroot=/usr"),
    (
        "LIBSQLITE3_FLAGS",
        "-USQLITE_ENABLE_FTS3 -USQLITE_ENABLE_FTS5 -USQLITE_ENABLE_RTREE -DSQLITE_OMIT_LOAD_EXTENSION",
    ),
];

fn repository() -> Result<PathBuf> {
    Ok(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize()?)
}

fn main() -> Result<()> {
    let root = repository()?;
    let named = Vec::from_iter(env::args().skip(1));
    for component in &COMPONENTS {
        let wanted = match named.is_empty() {
            true => component.is_stale(&root)?,
            false => named.iter().any(|name| name == component.name),
        };
        if wanted {
            let inputs = component.inputs(&root)?;
            let wasm = component.build(&root)?;
            write_changed(&component.file(&root, "wasm"), &wasm)?;
            write_changed(&component.file(&root, "inputs"), inputs.as_bytes())?;
            println!("host/component/{}.wasm: {} bytes", component.name, wasm.len());
        }
    }
    Ok(())
}

impl Component {
    fn file(&self, root: &Path, extension: &str) -> PathBuf {
        root.join("host/component").join(self.name).with_extension(extension)
    }

    fn inputs(&self, root: &Path) -> Result<String> {
        digest::of_inputs(root, &[&RULES[..], self.sources].concat(), self.package)
    }

    fn is_stale(&self, root: &Path) -> Result<bool> {
        Ok(fs::read_to_string(self.file(root, "inputs")).ok() != Some(self.inputs(root)?))
    }

    fn build(&self, root: &Path) -> Result<Vec<u8>> {
        let Component { package, features, target, .. } = *self;
        let status = Command::new(env::var_os("EVQ_WASM_CARGO").unwrap_or_else(|| "cargo".into()))
            .args(["rustc", "--package", package, "--profile", "guest", "--target", target])
            .args(["--features", features, "--crate-type", "cdylib"])
            .env("CARGO_ENCODED_RUSTFLAGS", flags_that_hide_paths(root)?.join("\x1f"))
            .envs(C_SETTINGS)
            .current_dir(root)
            .status()
            .context("cannot run cargo")?;
        ensure!(status.success(), "the build failed; docs/development.md says what it needs");

        let target_dir =
            env::var_os("CARGO_TARGET_DIR").map_or_else(|| root.join("target"), PathBuf::from);
        let built = format!("guest/{}.wasm", package.replace('-', "_"));
        let wasm = fs::read(target_dir.join(target).join(built))?;
        if target != BARE {
            // The linker for WASI makes a component itself.
            return Ok(wasm);
        }
        wit_component::ComponentEncoder::default().module(&wasm)?.validate(true).encode()
    }
}

/// Keeps the builder's folders out of the messages of panics.
fn flags_that_hide_paths(root: &Path) -> Result<Vec<String>> {
    let cargo_home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cargo")));
    let registries = cargo_home.and_then(|home| fs::read_dir(home.join("registry/src")).ok());
    let mut flags = vec![format!("--remap-path-prefix={}=evq", root.display())];
    for registry in registries.into_iter().flatten() {
        flags.push(format!("--remap-path-prefix={}=crates", registry?.path().display()));
    }
    Ok(flags)
}

/// Leaves an unchanged file alone, so that the host is not built again for nothing.
fn write_changed(path: &Path, content: &[u8]) -> Result<()> {
    if fs::read(path).ok().as_deref() != Some(content) {
        fs::write(path, content).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

#[test]
fn the_committed_components_are_built_from_these_sources() -> Result<()> {
    for component in &COMPONENTS {
        let name = component.name;
        let is_stale = component.is_stale(&repository()?)?;
        ensure!(!is_stale, "{name}.wasm is stale: run `cargo run --bin evq-rebuild`");
    }
    Ok(())
}
