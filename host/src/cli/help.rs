//! The first page of help, which lists the commands by job.

use clap::{Command, CommandFactory};

use super::args::Cli;

const GROUPS: [(&str, &[&str]); 6] = [
    (
        "Most people need these",
        &["push", "work", "show", "wait", "status", "tail", "retry", "cancel", "prune", "setup"],
    ),
    ("Take work yourself, under a lease", &["claim", "done", "fail", "renew", "release", "claims"]),
    ("Read every event", &["take", "ack", "list", "watch"]),
    ("Look after the queue", &["top", "timers", "copy", "forget", "init"]),
    ("Connect and extend it", &["mcp", "hook", "filter", "component", "completions"]),
    (
        "As in busytown, spoolctl and shelbi",
        &["cursor", "set-cursor", "check-claim", "events", "next", "drain"],
    ),
];

/// The commands with that page. It is put together only when help is to be shown.
pub fn commands() -> Command {
    let commands = Cli::command();
    let mut listing = String::new();
    for (index, (heading, names)) in GROUPS.iter().enumerate() {
        listing += &format!("{heading}:\n");
        if index == GROUPS.len() - 1 {
            listing += &format!("  {}, and the flag --root DIR\n", names.join(", "));
        } else {
            for name in *names {
                let about = commands.find_subcommand(name).and_then(Command::get_about);
                listing += &format!(
                    "  {name:<13}{}\n",
                    about.map(ToString::to_string).unwrap_or_default()
                );
            }
        }
        listing += "\n";
    }
    commands.help_template(format!("{{about}}\n\nUsage: evq COMMAND [FLAGS]\n\n{listing}Global flags:\n{{options}}{{after-help}}"))
}

#[test]
fn every_command_is_listed_once() {
    let commands = Cli::command();
    let visible = commands.get_subcommands().filter(|command| !command.is_hide_set());
    let mut visible = Vec::from_iter(visible.map(Command::get_name));
    let mut listed = GROUPS.map(|(_, names)| names).concat();
    visible.sort();
    listed.sort();
    assert_eq!(listed, visible);
}
