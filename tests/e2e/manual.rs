//! Runs the `console` blocks of the README and the manual, each page in a folder of its own.
//!
//! A line that starts with `$ ` is a command, and `> ` continues it. The other lines are the
//! block's stdout, in which `...` stands for any text and a Unix time for any other.

use std::fs;
use std::path::Path;

use crate::support::*;

fn without_times(line: &str) -> String {
    let runs = line.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let is_time = |run: &[u8]| run.len() == 10 && run[0].is_ascii_digit();
    runs.map(|run| if is_time(run) { "TIME" } else { str::from_utf8(run).unwrap() }).collect()
}

fn fits(pattern: &str, line: &str) -> bool {
    match pattern.split_once("...") {
        None => pattern == line,
        Some((head, rest)) => line.strip_prefix(head).is_some_and(|tail| {
            (0..=tail.len()).any(|at| tail.get(at..).is_some_and(|tail| fits(rest, tail)))
        }),
    }
}

/// Answers how many blocks it ran.
fn run_page(page: &Path) -> usize {
    let (place, text) = (Place::new(), fs::read_to_string(page).unwrap());
    let blocks = text.split("```console\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let ran = blocks.map(|block| {
        let (mut script, mut expected) = ("set -e\n".to_owned(), Vec::new());
        for line in block.lines() {
            match line.strip_prefix("$ ").or(line.strip_prefix("> ")) {
                Some(command) => script += &format!("{command}\n"),
                None => expected.push(without_times(line)),
            }
        }
        let output = place.shell(&script).ok();
        let got: Vec<_> = output.lines().map(without_times).collect();
        let same =
            got.len() == expected.len() && expected.iter().zip(&got).all(|(a, b)| fits(a, b));
        assert!(same, "{}:\n{block}\nprinted:\n{output}", page.display());
    });
    ran.count()
}

#[test]
fn the_readme_is_true() {
    assert!(run_page(&Path::new(REPOSITORY).join("README.md")) > 0);
}

#[test]
fn the_manual_is_true() {
    let pages = fs::read_dir(Path::new(REPOSITORY).join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let pages = pages.filter(|page| page.extension().is_some_and(|ending| ending == "md"));
    assert!(pages.map(|page| run_page(&page)).sum::<usize>() > 0);
}
