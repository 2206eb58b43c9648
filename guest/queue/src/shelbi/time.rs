//! Reads RFC 3339 timestamps.

/// Unix seconds and nanoseconds.
pub fn parse(text: &[u8]) -> Option<(i64, u32)> {
    let number = |from: usize, to: usize| digits(text.get(from..to)?);
    let [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b't', _, _, b':', _, _, b':', _, _, rest @ ..] =
        text
    else {
        return None;
    };
    let (year, month, day) = (number(0, 4)?, number(5, 7)?, number(8, 10)?);
    let seconds = number(11, 13)? * 3600 + number(14, 16)? * 60 + number(17, 19)?;
    let fraction = rest.strip_prefix(b".").unwrap_or_default();
    let places = fraction.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let nanos = digits(&fraction[..places.min(9)])? * 10i64.pow(9 - places.min(9) as u32);
    let east = match if places > 0 { &fraction[places..] } else { rest } {
        [b'Z' | b'z'] => 0,
        [sign @ (b'+' | b'-'), h0, h1, b':', m0, m1] => {
            (digits(&[*h0, *h1])? * 3600 + digits(&[*m0, *m1])? * 60)
                * if *sign == b'+' { 1 } else { -1 }
        }
        _ => return None,
    };
    let valid = (1..=12).contains(&month) && (1..=31).contains(&day);
    valid.then(|| (days_since_1970(year, month, day) * 86_400 + seconds - east, nanos as u32))
}

fn digits(text: &[u8]) -> Option<i64> {
    text.iter()
        .try_fold(0, |sum, byte| byte.is_ascii_digit().then(|| sum * 10 + i64::from(byte - b'0')))
}

fn days_since_1970(year: i64, month: i64, day: i64) -> i64 {
    const BEFORE_MONTH: [i64; 12] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334];
    let leap_days_through = |year: i64| year / 4 - year / 100 + year / 400;
    let leap_days =
        leap_days_through(if month > 2 { year } else { year - 1 }) - leap_days_through(1969);
    (year - 1970) * 365 + leap_days + BEFORE_MONTH[month as usize - 1] + day - 1
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn reads_offsets_fractions_and_leap_days() {
        assert_eq!(parse(b"1970-01-01T00:00:00Z"), Some((0, 0)));
        assert_eq!(parse(b"2030-05-06T07:08:09+00:00"), Some((1_904_281_689, 0)));
        assert_eq!(parse(b"2024-02-29T23:30:00.25-01:30"), Some((1_709_254_800, 250_000_000)));
        assert_eq!(parse(b"2024-03-01T01:00:00.1234567891Z"), Some((1_709_254_800, 123_456_789)));
        for bad in ["", "2030-13-01T00:00:00Z", "2030-05-06T07:08:09", "2030-05-06T07:08:09.Z"] {
            assert_eq!(parse(bad.as_bytes()), None, "{bad}");
        }
    }
}
