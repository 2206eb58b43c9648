//! One check for each parser. Each takes any bytes, and panics if the parser and a plain reference
//! disagree on them. The property tests and `guest/fuzz` both compile this module.

pub mod bulk_input;
pub mod delivery_id;
pub mod page;
pub mod payload;
pub mod shelbi_line;
