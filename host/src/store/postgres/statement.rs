//! SQL with its typed parameters. In the SQL, `@` stands for the store's schema and a dot.

use bytes::BytesMut;
use postgres_types::{IsNull, ToSql, Type};

use crate::store::{FORMATS, signed};

/// The store's clock, in Unix milliseconds.
pub const CLOCK: &str = "floor(date_part('epoch', clock_timestamp()) * 1000)::int8";
pub const FORMAT: &str = "(SELECT coalesce(max(format), 0)::int8 FROM @evq_log)";

/// A statement that checks the format holds a shared lock on `evq_log` from before it reads until its
/// commit. So it cannot overlap a change of format that begins with `LOCK TABLE evq_log`, as any must.
/// A format that changes plain pushes must also rename `event_ids`, since the first release's pushes
/// and lean ones make no such check.
pub fn is_known(format: &str) -> String {
    format!("{format} BETWEEN {} AND {}", FORMATS.start(), FORMATS.end())
}

#[derive(PartialEq)]
pub struct Statement {
    pub sql: String,
    /// The type of each parameter, and its value in the server's binary format.
    pub parameters: Vec<(u32, Option<BytesMut>)>,
    /// What a `COPY` is to read.
    pub input: Option<Vec<u8>>,
}

impl Statement {
    pub fn new(sql: impl Into<String>) -> Self {
        Statement { sql: sql.into(), parameters: Vec::new(), input: None }
    }

    pub fn with(mut self, value: impl ToSql, kind: Type) -> Self {
        let mut bytes = BytesMut::new();
        let written = value.to_sql(&kind, &mut bytes).expect("no value comes near 2 GiB");
        self.parameters.push((kind.oid(), matches!(written, IsNull::No).then_some(bytes)));
        self
    }

    pub fn text<'a>(self, text: impl Into<Option<&'a str>>) -> Self {
        self.with(text.into(), Type::TEXT)
    }

    pub fn numbers<const N: usize>(self, numbers: [u64; N]) -> Self {
        numbers
            .into_iter()
            .fold(self, |statement, number| statement.with(signed(number), Type::INT8))
    }

    pub fn text_list(self, texts: impl IntoIterator<Item = impl ToSql>) -> Self {
        self.with(Vec::from_iter(texts), Type::TEXT_ARRAY)
    }

    pub fn number_list(self, numbers: impl IntoIterator<Item = u64>) -> Self {
        self.with(Vec::from_iter(numbers.into_iter().map(signed)), Type::INT8_ARRAY)
    }

    /// The placeholder of the parameter added last.
    pub fn latest(&self) -> String {
        format!("${}", self.parameters.len())
    }
}

pub fn in_schema(sql: &str, schema: &str) -> String {
    sql.replace('@', &format!("\"{schema}\"."))
}
