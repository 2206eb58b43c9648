//! What to say to a flag that a newcomer is likely to guess. clap would suggest the one that looks
//! most alike, such as `--lock-timeout` for `--timeout`.

/// Commands, the flags that they do not have, and what to give instead. WORD is any that is no flag.
const GUESSES: &[(&str, &str, &str)] = &[
    (
        "take next drain ack",
        "--worker --group",
        "a feed is named by --consumer. To share work among workers, use `evq claim --next`",
    ),
    ("take next", "--limit --count --max-events", "use --max-batch"),
    (
        "take claim list",
        "--follow -f",
        "`evq work` goes on taking work, and `evq tail --follow` goes on showing events",
    ),
    ("claim work watch cursor", "--consumer", "use --worker"),
    ("claim", "--limit --max-batch --max-events", "use --next with --count"),
    ("claim done fail renew release", "--id", "use --event"),
    ("show wait cancel retry", "--event --id", "give the id alone, as in `evq show 42`"),
    ("claim done fail renew release", "WORD", "name the event by a flag, as in --event 42"),
    ("show wait cancel retry status", "--worker", "leave it out, as anyone may do this"),
    ("work", "WORD", "put -- before the command"),
    ("tail", "--worker", "use --from-worker"),
    ("show", "--wait --timeout", "use `evq wait ID --timeout DURATION`"),
    (
        "push",
        "--timeout",
        "use --wait to wait for the outcome, or `evq work --timeout` to limit a run",
    ),
    ("push", "--data --body --message", "use --payload"),
    ("push", "--max-attempts --retries", "the worker decides that: use `evq work --max-attempts`"),
    ("work", "--concurrency --parallel --workers", "use --jobs"),
    ("work", "--retries", "use --max-attempts"),
    ("work watch", "--limit --count", "use --max-events"),
    ("watch", "--timeout", "use --idle-timeout"),
    ("watch", "--since", "use --start for a new worker, or `evq set-cursor`"),
    ("events", "--timeout", "use --wait DURATION, or with --follow, --idle-timeout"),
    ("tail", "--wait --timeout", "use --follow, or `evq list --wait DURATION`"),
    ("tail", "--limit --count", "use --lines"),
    (
        "push work wait retry cancel prune claim done fail renew release claims take ack watch copy forget \
         init cursor set-cursor check-claim next drain",
        "--json",
        "this command prints JSON lines anyway, so leave it out",
    ),
];

pub fn advice(command: &str, flag: &str) -> Option<&'static str> {
    let flag = if flag.starts_with('-') { flag } else { "WORD" };
    let has = |words: &str, wanted| words.split(' ').any(|word| word == wanted);
    let guess =
        GUESSES.iter().find(|(commands, flags, _)| has(commands, command) && has(flags, flag));
    guess.map(|(.., advice)| *advice)
}

#[test]
fn no_guess_is_a_real_flag() {
    let mut all = <super::args::Cli as clap::CommandFactory>::command();
    all.build();
    for (commands, flags, _) in GUESSES {
        for name in commands.split(' ') {
            let arguments = all.find_subcommand(name).unwrap().get_arguments();
            for real in arguments.flat_map(|flag| {
                flag.get_all_aliases().into_iter().flatten().chain(flag.get_long())
            }) {
                assert!(!flags.split(' ').any(|flag| flag[2..] == *real), "{name} has --{real}");
            }
        }
    }
}
