#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| evq_fuzz::shelbi_line::check(input));
