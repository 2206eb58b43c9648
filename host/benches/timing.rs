//! Times whole processes.

use std::fs::{self, File};
use std::process::{Command, Stdio};
use std::time::Instant;

/// Runs of a command that takes milliseconds, and of one that takes seconds.
pub const SHORT_RUNS: usize = 301;
pub const LONG_RUNS: usize = 5;

/// A command from a line, split at spaces except inside backticks. `<FILE` is its stdin.
pub fn command(line: &str) -> Command {
    let parts = line.split('`').enumerate();
    let mut words = parts.flat_map(|(index, part)| match index % 2 {
        0 => part.split_whitespace().collect(),
        _ => vec![part],
    });
    let mut command = Command::new(words.next().unwrap());
    command.stdin(Stdio::null());
    for word in words {
        match word.strip_prefix('<') {
            Some(file) => command.stdin(File::open(file).unwrap()),
            None => command.arg(word),
        };
    }
    command
}

/// The stdout of a command that must succeed.
pub fn output(line: &str) -> String {
    let done = command(line).output().unwrap();
    assert!(done.status.success(), "{line}: {}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8(done.stdout).unwrap()
}

/// Seconds from its start to its exit, with its output thrown away.
pub fn seconds(line: &str) -> f64 {
    let mut command = command(line);
    command.stdout(Stdio::null()).stderr(File::create("stderr").unwrap());
    let started = Instant::now();
    let status = command.status().unwrap();
    let took = started.elapsed().as_secs_f64();
    assert!(status.success(), "{line}: {}", fs::read_to_string("stderr").unwrap());
    took
}

/// Its peak resident memory, in bytes.
pub fn memory(line: &str) -> f64 {
    seconds(&format!("/usr/bin/time -f %M -o peak {line}"));
    fs::read_to_string("peak").unwrap().trim().parse::<f64>().unwrap() * 1024.0
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// The median of each side. The sides take turns, so that a change in the machine hits all alike.
pub fn in_turns<const N: usize>(
    runs: usize,
    mut measure: impl FnMut(usize, usize) -> f64,
) -> [f64; N] {
    let mut samples = [const { Vec::new() }; N];
    for run in 0..runs {
        for side in (0..N).map(|side| (side + run) % N) {
            samples[side].push(measure(side, run));
        }
    }
    samples.map(median)
}

/// The median time of each command. `{n}` in a line counts its runs from 1.
pub fn race<const N: usize>(runs: usize, lines: [&str; N]) -> [f64; N] {
    in_turns(runs, |side, run| seconds(&lines[side].replace("{n}", &(run + 1).to_string())))
}
