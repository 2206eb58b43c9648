//! Makes the command start quickly: compiles the queue component for the target ahead of time, and
//! gives the linker its settings.

#[path = "src/engine/config.rs"]
mod config;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use config::Bounds;

const COMPONENT: &str = "host/component/full.wasm";
const CODE_ORDER: &str = "host/link/start.ld";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={COMPONENT}");
    let target = env::var("TARGET")?;
    println!("cargo::rustc-env=EVQ_TARGET={target}");
    if target == env::var("HOST")? && loader_reads_packed_relocations() {
        // Unpacked, the command's 40,000 relocations are a megabyte to read at each start.
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
        if let Some(archive) = static_unwinder() {
            // That leaves the loader one shared library fewer to find, map and bind.
            println!("cargo::rustc-link-arg-bins=-Wl,--whole-archive,{archive},--no-whole-archive");
        }
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    if env::var("PROFILE")? == "release" && links_with_lld(&target, &out)? {
        // A short command then maps its code in a few pieces, and not in a hundred.
        println!("cargo::rerun-if-changed={CODE_ORDER}");
        println!("cargo::rustc-link-arg-bins=-T{}", fs::canonicalize(CODE_ORDER)?.display());
    }
    let wasm = fs::read(COMPONENT)?;
    let compile = |bounds, name| -> wasmtime::Result<()> {
        let engine = wasmtime::Engine::new(&config::for_queue(&target, bounds)?)?;
        Ok(fs::write(out.join(name), engine.precompile_component(&wasm)?)?)
    };
    thread::scope(|scope| {
        let guarded = scope.spawn(|| compile(Bounds::Guarded, "guarded.cwasm"));
        let checked = compile(Bounds::Checked, "checked.cwasm");
        checked.and(guarded.join().expect("the compiler panicked"))
    })
    .map_err(|error| format!("cannot compile the queue component for {target}: {error:#}"))?;
    Ok(())
}

/// glibc does from version 2.36 on.
fn loader_reads_packed_relocations() -> bool {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output();
    let version = output.map(|output| output.stdout).unwrap_or_default();
    let minor = str::from_utf8(&version).ok().and_then(|text| text.trim().strip_prefix("glibc 2."));
    minor.and_then(|minor| minor.parse::<u32>().ok()).is_some_and(|minor| minor >= 36)
}

/// Whether rustc is left to choose the linker, and chooses lld for an ELF file. GNU ld takes minutes
/// over the script that orders the code, and mold does not know its syntax.
fn links_with_lld(target: &str, out: &Path) -> Result<bool, Box<dyn Error>> {
    let chosen_by_user = env::var_os("RUSTC_LINKER").is_some()
        || env::var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("link"));
    if chosen_by_user || !target.contains("linux") {
        return Ok(false);
    }
    let empty = out.join("empty.rs");
    fs::write(&empty, "fn main() {}")?;
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.arg(empty).args(["--target", target, "--print", "link-args"]).current_dir(out);
    Ok(String::from_utf8_lossy(&rustc.output()?.stdout).contains("-fuse-ld=lld"))
}

/// The path of GCC's static stand-in for `libgcc_s`, if it is installed.
fn static_unwinder() -> Option<String> {
    let output = Command::new("cc").arg("-print-file-name=libgcc_eh.a").output().ok()?;
    let path = String::from_utf8(output.stdout).ok()?.trim().to_owned();
    path.starts_with('/').then_some(path)
}
