//! Builds plugins: small ones from text, and real ones with a toolchain.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::Place;

const FILTER_WIT: &str = include_str!("../../../wit/filter/filter.wit");
/// The few functions of WASI that the plugins here try.
const WASI_WIT: &str = "
package wasi:io@0.2.0 {
    interface poll { resource pollable { block: func(); } }
    interface error { resource error; }
    interface streams {
        use error.{error};
        variant stream-error { last-operation-failed(error), closed }
        resource output-stream { blocking-write-and-flush: func(contents: list<u8>) -> result<_, stream-error>; }
    }
}
package wasi:clocks@0.2.0 {
    interface monotonic-clock { use wasi:io/poll@0.2.0.{pollable}; subscribe-duration: func(when: u64) -> pollable; }
    interface timezone { utc-offset: func() -> s32; }
}
package wasi:cli@0.2.0 {
    interface stdout { use wasi:io/streams@0.2.0.{output-stream}; get-stdout: func() -> output-stream; }
    interface environment { get-environment: func() -> list<tuple<string, string>>; }
}
package wasi:http@0.2.0 {
    interface types { use wasi:io/poll@0.2.0.{pollable}; subscribe: func() -> pollable; }
}
package wasi:filesystem@0.2.0 {
    interface types { resource descriptor; }
    interface preopens { use types.{descriptor}; get-directories: func() -> list<tuple<descriptor, string>>; }
}";
const WASI_IMPORTS: &str = "import wasi:clocks/monotonic-clock@0.2.0; import wasi:cli/stdout@0.2.0; \
    import wasi:cli/environment@0.2.0; import wasi:filesystem/preopens@0.2.0; \
    import wasi:http/types@0.2.0; import wasi:clocks/timezone@0.2.0; export plugin;";

/// A core module as wit-bindgen would leave it. `body` runs for each event, sees its `$id`, and
/// leaves the verdict. Memory from 64 to 1024 is free.
pub fn module(version: &str, imports: &str, body: &str) -> Vec<u8> {
    let mut wasm = wat::parse_str(format!(
        r#"(module {imports}
          (memory (export "memory") 2)
          (data (i32.const 32) "LEAK")
          (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) i32.const 1024)
          (func $recurse (call $recurse))
          (func (export "evq:filter/plugin@{version}#configure") (param i32 i32) (result i32) i32.const 0)
          (func (export "evq:filter/plugin@{version}#accept")
            (param $id i64) (param i64 i32 i32 i32 i32 i32 i32 i32 i64 i32 i32) (result i32)
            (i32.store8 (i32.const 20) (block (result i32) {body}))
            i32.const 16))"#
    ))
    .unwrap();
    let wit = FILTER_WIT
        .replace("@1.0.0", &format!("@{version}"))
        .replace("export plugin;", WASI_IMPORTS)
        + WASI_WIT;
    let mut resolve = wit_parser::Resolve::new();
    let package = resolve.push_str("filter.wit", &wit).unwrap();
    let world = resolve.select_world(&[package], Some("filter")).unwrap();
    wit_component::embed_component_metadata(
        &mut wasm,
        &resolve,
        world,
        wit_component::StringEncoding::UTF8,
    )
    .unwrap();
    wasm
}

/// Writes `p.wasm`, which accepts every event but first does `mischief` on event 2.
pub fn misbehaving(place: &Place, imports: &str, mischief: &str) {
    let body = format!("(if (i64.eq (local.get $id) (i64.const 2)) (then {mischief})) i32.const 1");
    place.write("p.wasm", module("1.0.0", imports, &body));
}

/// Builds the crates in a folder, and answers where their modules are.
pub fn cargo_build(folder: &Path) -> PathBuf {
    cargo_build_for(folder, "wasm32-unknown-unknown")
}

pub fn cargo_build_for(folder: &Path, platform: &str) -> PathBuf {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("plugins");
    let mut cargo = Command::new(std::env::var_os("EVQ_WASM_CARGO").unwrap_or("cargo".into()));
    cargo.args(["build", "--release", "--target", platform, "--target-dir"]).arg(&target);
    super::Running::start(cargo.current_dir(folder)).finish().ok();
    target.join(platform).join("release")
}
