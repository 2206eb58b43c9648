//! Finds wanted events that lie far apart, by the index that suits a query's hint.

use super::read::{self, order};
use super::session::Session;
use super::statement::Statement;
use crate::page::DEFAULT_PROJECT;
use crate::store::Stored;
use crate::wit::{Hint, Query, Scan};

/// Each type costs a search of its own. With more, a reader goes through the log window by window.
const MOST_TYPES: usize = 256;

/// What is left of a query whose scan found nothing and stopped early.
pub fn rest(query: &Query, scan: &Scan) -> Option<Query> {
    // Later events could have types that a search for types has not seen.
    let end = query.through.min(scan.end);
    let (after, through) =
        if query.backward { (query.after, scan.reached) } else { (scan.reached, end) };
    let is_left = query.max_events > 0 && scan.events.is_empty() && after < through;
    is_left.then(|| Query { after, through, ..query.clone() })
}

/// Like `read::statement`, but heeds one part of the hint and stops only when the page is full.
/// None if no index suits.
pub fn statement(session: &mut Session, query: &Query) -> Stored<Option<Statement>> {
    let hint = &query.hint;
    let types = if hint.job.is_none() { wanted_types(session, hint)? } else { None };
    let project = hint.project.as_deref().filter(|name| *name != DEFAULT_PROJECT);
    let statement = read::limits(query);
    let (statement, column, in_index) = match (hint.job, types, project) {
        (Some(job), ..) => (statement.number_list([job]), "job_id", "job_id IS NOT NULL"),
        (_, Some(types), _) => (statement.text_list(types), "type", "true"),
        (.., Some(name)) => (statement.text_list([name]), "project", "project <> 'default'"),
        _ => return Ok(None),
    };
    let order = order(query);
    // With a plain `=` the column would not count in the order, and the primary key would do too.
    let wanted = format!(
        "id = ANY (ARRAY(SELECT id FROM unnest($6) AS wanted (value), LATERAL (\
           SELECT id FROM @events WHERE {column} = ANY (ARRAY[value]) AND {in_index} \
             AND id > $2 AND id <= $3 ORDER BY {column} {order}, id {order} LIMIT $4\
         ) AS found ORDER BY id {order} LIMIT $4))"
    );
    Ok(Some(read::selecting(statement, query, &wanted)))
}

/// The types in the log that the hint allows, unless it allows all or they are too many.
fn wanted_types(session: &mut Session, hint: &Hint) -> Stored<Option<Vec<String>>> {
    if hint.types.is_empty() && hint.type_prefixes.is_empty() {
        return Ok(None);
    }
    let mut types = hint.types.clone();
    if !hint.type_prefixes.is_empty() {
        let search = Statement::new(
            "WITH RECURSIVE names (prefix, name) AS (\
               SELECT prefix, (SELECT type FROM @events WHERE type >= prefix ORDER BY type LIMIT 1) \
               FROM unnest($1) AS prefix UNION ALL \
               SELECT prefix, (SELECT type FROM @events WHERE type > name ORDER BY type LIMIT 1) \
               FROM names WHERE starts_with(name, prefix)\
             ) SELECT name FROM names WHERE starts_with(name, prefix) LIMIT $2",
        );
        let search = search.text_list(&hint.type_prefixes).numbers([MOST_TYPES as u64 + 1]);
        for row in &session.ask(vec![search])?[0] {
            types.push(row.get(0)?);
        }
    }
    let is_whole = types.len() <= MOST_TYPES;
    types.sort();
    types.dedup();
    Ok(is_whole.then_some(types))
}
