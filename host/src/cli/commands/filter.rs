//! Starting and examining filter plugins.

use std::fs;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand, ValueEnum};
use serde_json::json;

use crate::cli::console;
use crate::error::{Error, Result};
use crate::page::Row;
use crate::plugin::{self, Program, Sandbox};
use crate::request::file_and_config;
use crate::store::wall_clock_ms;

const FILTER_WIT: &str = include_str!("../../../../wit/filter/filter.wit");

macro_rules! template {
    ($file:literal) => {
        include_str!(concat!("../../../template/", $file))
    };
}

#[derive(Clone, Copy, ValueEnum)]
enum Language {
    Rust,
    Js,
    Python,
}

/// A new plugin's files, the command that builds it, and the file that comes of that.
struct Template {
    files: &'static [(&'static str, &'static str)],
    build: &'static str,
    plugin: &'static str,
}

impl Language {
    fn template(self) -> Template {
        match self {
            Language::Rust => Template {
                files: &[
                    ("Cargo.toml", template!("rust/manifest.toml")),
                    ("src/lib.rs", template!("rust/lib.rs")),
                    ("src/plugin.rs", template!("rust/plugin.rs")),
                    ("wit/world.wit", template!("rust/world.wit")),
                    ("wit/deps/filter.wit", FILTER_WIT),
                    ("wit/deps/pages.wit", include_str!("../../../../wit/filter-pages/pages.wit")),
                    (".gitignore", "/target\n"),
                ],
                build: "cargo build --release --target wasm32-unknown-unknown",
                plugin: "target/wasm32-unknown-unknown/release/filter.wasm",
            },
            Language::Js => Template {
                files: &[
                    ("package.json", template!("js/package.json")),
                    ("filter.js", template!("js/filter.js")),
                    ("wit/filter.wit", FILTER_WIT),
                    (".gitignore", "/node_modules\n/filter.wasm\n"),
                ],
                build: "npm install && npm run build",
                plugin: "filter.wasm",
            },
            Language::Python => Template {
                files: &[
                    ("word_filter.py", template!("python/word_filter.py")),
                    ("wit/filter.wit", FILTER_WIT),
                    (".gitignore", "__pycache__\n/filter.wasm\n"),
                ],
                build: "componentize-py -d wit -w filter componentize word_filter -o filter.wasm",
                plugin: "filter.wasm",
            },
        }
    }
}

#[derive(Args)]
#[command(after_help = "Examples:\n  evq filter new urgent\n  evq filter check urgent.wasm")]
pub struct Filter {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a plugin that builds as it stands
    #[command(after_help = "Example:\n  evq filter new urgent")]
    New {
        /// A new or empty folder
        dir: PathBuf,
        /// Its language
        #[arg(long, default_value = "rust")]
        lang: Language,
    },
    /// Say what a plugin imports and wants, and why it would not load
    #[command(
        after_help = "Example:\n  evq filter check 'urgent.wasm=asap' --type note --payload '\"asap\"'"
    )]
    Check {
        /// The plugin, as given to --filter
        #[arg(value_name = "FILE.wasm[=CONFIG]")]
        file: String,
        #[command(flatten)]
        event: TrialEvent,
    },
}

#[derive(Args)]
struct TrialEvent {
    /// Try it on an event of this type, and show what it printed
    #[arg(long = "type", value_name = "TYPE")]
    event_type: Option<String>,
    /// That event's payload, which the plugin gets as it is written
    #[arg(
        long,
        value_name = "JSON",
        default_value = "{}",
        requires = "event_type",
        allow_hyphen_values = true
    )]
    payload: String,
    /// Who pushed it
    #[arg(long, default_value = "me", requires = "event_type")]
    worker: String,
}

impl TrialEvent {
    fn row(&self) -> Option<Row<'_>> {
        Some(Row {
            id: 1,
            seconds: (wall_clock_ms() / 1000) as i64,
            event_type: self.event_type.as_ref()?.as_bytes(),
            worker: self.worker.as_bytes(),
            payload: self.payload.as_bytes(),
            ..Row::default()
        })
    }
}

impl Filter {
    pub fn run(self) -> Result<()> {
        match self.command {
            Command::New { dir, lang } => new(&dir, lang.template()),
            Command::Check { file, event } => check(&file, event.row()),
        }
    }
}

fn new(folder: &Path, template: Template) -> Result<()> {
    if fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::refused(
            format!("{} is not empty", folder.display()),
            "name a new folder",
        ));
    }
    for (name, content) in template.files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&path, content))
            .map_err(|error| {
                Error::storage(
                    format!("cannot write {}: {error}", path.display()),
                    "name another folder",
                )
            })?;
    }
    console::tell(&format!("in that folder, run `{}`", template.build));
    let plugin = folder.join(template.plugin);
    console::print(
        format!(
            "{}\n",
            json!({ "created": folder.to_string_lossy(), "plugin": plugin.to_string_lossy() })
        )
        .as_bytes(),
    )
}

fn check(given: &str, event: Option<Row>) -> Result<()> {
    let (file, config) = file_and_config(given);
    let program = Program::load(Path::new(file), &mut console::tell);
    let imports = program.as_ref().map(Program::imports).unwrap_or_default();
    let mut loaded = program.and_then(|program| Sandbox::new(&program, config));
    let mut line = match &loaded {
        Ok((_, wanted)) if wanted.is_empty() => {
            json!({ "loads": true, "imports": imports, "wants": ["*"] })
        }
        Ok((_, wanted)) => json!({ "loads": true, "imports": imports, "wants": wanted }),
        Err(cause) => json!({ "loads": false, "imports": imports, "error": format!("{cause:#}") }),
    };
    let mut failure = None;
    if let (Ok((sandbox, _)), Some(event)) = (&mut loaded, event) {
        match plugin::try_out(sandbox, &event) {
            Ok(accepted) => line["accepted"] = accepted.into(),
            Err(cause) => failure = Some(format!("{cause:#}")),
        }
        line["printed"] = sandbox.printed().into();
    }
    console::print(format!("{line}\n").as_bytes())?;
    if let Some(cause) = failure {
        return Err(Error::storage(
            format!("the filter {file} failed: {cause}"),
            "mend the filter",
        ));
    }
    let remedy = "`evq filter new DIR` writes one that does";
    loaded.map(drop).map_err(|cause| {
        Error::invalid(format!("the filter {file} does not load: {cause:#}"), remedy)
    })
}
