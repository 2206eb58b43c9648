//! Property tests of the parsers. docs/testing.md says what each checks.

mod checks;
mod inputs;

use evq_guest::shelbi::Line;
use inputs::damaged;
use proptest::prelude::*;

proptest! {
    // A failure prints its shrunk input, which belongs in a scenario rather than in a file of seeds.
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn payloads_keep_their_tokens(input in damaged(inputs::payload())) {
        checks::payload::check(&input);
    }

    #[test]
    fn bulk_input_loads_alike_in_any_pieces(input in damaged(inputs::bulk_input())) {
        checks::bulk_input::check(&input);
    }

    #[test]
    fn delivery_ids_follow_their_grammar(input in damaged(inputs::delivery_id())) {
        checks::delivery_id::check(&input);
    }

    #[test]
    fn shelbi_lines_become_their_events(input in damaged(inputs::shelbi_log())) {
        checks::shelbi_line::check(&input);
    }

    #[test]
    fn pages_follow_the_documented_layout(input in damaged(inputs::page())) {
        checks::page::check(&input);
    }

    #[test]
    fn shelbi_times_agree_with_counting_days(
        (year, month, day) in (1970..2500_i64, 1..=12_usize, 1..=28_i64),
        (hour, minute, second, milli) in (0..24_i64, 0..60_i64, 0..60_i64, 0..1000_u32),
        hours_east in -12..=14_i64,
    ) {
        let leap = |year: i64| i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
        let months = [31, 28 + leap(year), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
        let years = (1970..year).map(|year| 365 + leap(year));
        let days = years.chain(months.into_iter().take(month - 1)).sum::<i64>() + day - 1;
        let seconds = ((days * 24 + hour - hours_east) * 60 + minute) * 60 + second;

        let time = format!("{hour:02}:{minute:02}:{second:02}.{milli:03}{hours_east:+03}:00");
        let (mut line, text) = (Line::default(), format!("{year}-{month:02}-{day:02}T{time}"));
        prop_assert!(line.parse(text.as_bytes()));
        let row = line.row(1, "", b"", b"");
        prop_assert_eq!((row.seconds, row.nanos), (seconds, milli * 1_000_000));
    }
}
