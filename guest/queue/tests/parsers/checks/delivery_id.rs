//! Delivery ids, against their grammar.

use evq_guest::feed::{DeliveryId, FeedName};

pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let id = DeliveryId::parse(&text).ok();
    assert_eq!(id, reference(&text));
    if let Some(id) = id {
        assert_eq!(DeliveryId::parse(&id.to_string()).ok().as_ref(), Some(&id));
        assert_eq!(FeedName::from_key(&id.feed.key()), Some(id.feed));
    }
}

/// Whether it can name a project or a consumer.
pub fn is_slug(name: &str) -> bool {
    name.len() <= 1024
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|c| matches!(c, 'a'..='z' | 'A'..='Z' | '0'..='9' | '.' | '_' | '-'))
}

fn position(digits: &str) -> Option<u64> {
    let value = digits.chars().try_fold(0_i64, |value, digit| {
        value.checked_mul(10)?.checked_add(digit.to_digit(10)?.into())
    });
    value.filter(|_| !digits.is_empty()).map(i64::unsigned_abs)
}

fn reference(text: &str) -> Option<DeliveryId> {
    let (project, consumer, range) = match text.split('/').collect::<Vec<_>>()[..] {
        ["shelbi-event", project, range] => (project, None, range),
        ["shelbi-event", project, consumer, range] => (project, Some(consumer), range),
        _ => return None,
    };
    let [from, through] = range.split('-').collect::<Vec<_>>()[..] else { return None };
    let (from, through) = (position(from)?, position(through)?);
    let feed = FeedName { project: project.into(), consumer: consumer.map(String::from) };
    let valid = is_slug(project) && consumer.is_none_or(is_slug) && from <= through;
    valid.then_some(DeliveryId { feed, from, through })
}
