//! Taking things out of the binary.

use std::io::{IsTerminal, stdout};
use std::path::PathBuf;

use clap::Args;

use crate::cli::console;
use crate::error::{Error, Result};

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
    after_help = "Examples:\n  evq component > queue.wasm\n  evq component --wit > queue.wit"
)]
pub struct Component {
    /// Write its interface instead
    #[arg(long)]
    wit: bool,
}

impl Component {
    pub fn run(self) -> Result<()> {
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
        console::print(crate::engine::WASM)
    }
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
