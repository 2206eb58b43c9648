//! The names of feeds and of their deliveries.

use std::fmt;

use crate::error::{Flow, invalid, quoted};
use crate::limits;

const DELIVERY_PREFIX: &str = "shelbi-event/";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FeedName {
    pub project: String,
    pub consumer: Option<String>,
}

impl FeedName {
    pub const KEY_PREFIX: &str = "feed/";

    pub fn new(project: &str, consumer: Option<&str>) -> Flow<Self> {
        limits::slug("project", project.as_bytes())?;
        consumer.map_or(Ok(()), |name| limits::slug("consumer", name.as_bytes()))?;
        Ok(FeedName { project: project.into(), consumer: consumer.map(String::from) })
    }

    /// Reads `project` or `project/consumer`.
    fn parse(text: &str) -> Option<Self> {
        let (project, consumer) = text.split_once('/').map_or((text, None), |(p, c)| (p, Some(c)));
        Self::new(project, consumer).ok()
    }

    pub fn key(&self) -> String {
        format!("{}{self}", Self::KEY_PREFIX)
    }

    pub fn from_key(key: &str) -> Option<Self> {
        Self::parse(key.strip_prefix(Self::KEY_PREFIX)?)
    }
}

impl fmt::Display for FeedName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.project)?;
        self.consumer.iter().try_for_each(|consumer| write!(out, "/{consumer}"))
    }
}

/// Names a stretch of a feed by the cursors before and after it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeliveryId {
    pub feed: FeedName,
    pub from: u64,
    pub through: u64,
}

impl DeliveryId {
    pub fn parse(text: &str) -> Flow<Self> {
        let parts = || {
            let (feed, range) = text.strip_prefix(DELIVERY_PREFIX)?.rsplit_once('/')?;
            let (from, through) = range.split_once('-')?;
            let (from, through) = (limits::parse_position(from)?, limits::parse_position(through)?);
            (from <= through).then_some(DeliveryId { feed: FeedName::parse(feed)?, from, through })
        };
        parts().ok_or_else(|| {
            invalid(
                format!("{} is not a delivery id", quoted(text)),
                "copy the batch's delivery_id, which looks like shelbi-event/PROJECT/FROM-THROUGH",
            )
        })
    }
}

impl fmt::Display for DeliveryId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{DELIVERY_PREFIX}{}/{}-{}", self.feed, self.from, self.through)
    }
}
