//! Taking things out of the binary.

use std::io::{IsTerminal, stdout};
use std::path::PathBuf;

use clap::Args;
use wasmparser::{Parser, Payload};

use crate::cli::console;
use crate::engine::WASM;
use crate::error::{Error, Result};

const READY: &[u8] = include_bytes!("../../../component/ready.wasm");
const READY_WIT: &str = include_str!("../../../../wit/ready/ready.wit");
const REQUESTS_WIT: &str = include_str!("../../../../wit/requests/requests.wit");

/// Puts a package in braces, in which form it can follow another in one file.
fn nested(package: &str) -> String {
    format!("{}}}\n", package.replacen(";\n", " {\n", 1))
}

macro_rules! wit_files {
    ($($name:literal),*) => {
        concat!($(include_str!(concat!("../../../../wit/queue/", $name, ".wit")), "\n"),*)
    };
}

#[derive(Args)]
#[command(
    after_help = "Examples:\n  evq component > queue.wasm\n  evq component --wit > queue.wit\n  evq component --ready > ready.wasm"
)]
pub struct Component {
    /// Write its interface instead
    #[arg(long)]
    wit: bool,
    /// The queue with a store and a driver, behind plain calls; it imports only WASI
    #[arg(long)]
    ready: bool,
    /// The plain module, for a runtime that has no component model
    #[arg(long, conflicts_with_all = ["ready", "wit"])]
    core: bool,
}

impl Component {
    pub fn run(self) -> Result<()> {
        if self.wit && self.ready {
            return console::print(READY_WIT.as_bytes());
        }
        if self.wit {
            let wit = wit_files!(
                "world", "types", "store", "folder", "values", "tasks", "log", "ledger", "feeds",
                "claims", "upkeep"
            );
            return console::print(format!("{wit}{}", nested(REQUESTS_WIT)).as_bytes());
        }
        if stdout().is_terminal() {
            return Err(Error::refused(
                "the component is binary, and stdout is a terminal",
                "add `> queue.wasm`",
            ));
        }
        console::print(match (self.ready, self.core) {
            (true, _) => READY,
            (_, true) => core_module(),
            _ => WASM,
        })
    }
}

/// The component's first module is the rules. Those after it only connect them to their imports.
fn core_module() -> &'static [u8] {
    let range = Parser::new(0).parse_all(WASM).find_map(|section| match section {
        Ok(Payload::ModuleSection { unchecked_range, .. }) => Some(unchecked_range),
        _ => None,
    });
    &WASM[range.expect("the component holds a module")]
}

#[derive(Args)]
#[command(
    after_help = "Example:\n  evq completions bash > ~/.local/share/bash-completion/completions/evq"
)]
pub struct Completions {
    /// For which shell
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self, mut commands: clap::Command) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut commands, "evq", &mut script);
        console::print(&script)
    }
}

#[derive(Args)]
pub struct ManualPages {
    /// A folder that exists
    folder: PathBuf,
}

impl ManualPages {
    pub fn run(self, commands: clap::Command) -> Result<()> {
        clap_mangen::generate_to(commands, &self.folder).map_err(|error| {
            let message = format!("cannot write to {}: {error}", self.folder.display());
            Error::storage(message, "name a folder that exists")
        })
    }
}
