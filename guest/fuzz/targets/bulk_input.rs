#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| evq_fuzz::bulk_input::check(input));
