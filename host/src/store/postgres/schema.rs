//! Finds or makes the store's tables.

use super::session::Session;
use super::statement::{FORMAT, Statement};
use crate::store::{FORMATS, Stored, failed, too_new};

fn select_number(session: &mut Session, sql: String) -> Stored<u64> {
    session.ask(vec![Statement::new(sql)])?[0][0].number(0)
}

pub fn format(session: &mut Session) -> Stored<u64> {
    select_number(session, format!("SELECT {FORMAT}"))
}

pub fn check_format(session: &Session, format: u64) -> Stored<()> {
    if FORMATS.contains(&(format as i64)) { Ok(()) } else { Err(too_new(&session.address, format)) }
}

/// Whether the schema holds a store. One that holds anything else is an error.
pub fn look(session: &mut Session) -> Stored<bool> {
    let schema = session.schema().to_owned();
    // The second search reads all of the catalog, and runs only if the first finds nothing.
    let tables = format!(
        "FROM pg_class WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = '{schema}')"
    );
    let kind = format!(
        "SELECT coalesce((SELECT 2 {tables} AND relname = 'evq_log'), (SELECT 1 {tables} LIMIT 1), 0)::int8"
    );
    match select_number(session, kind)? {
        0 => Ok(false),
        1 => Err(failed(
            format!("{} is not a queue: its schema {schema} holds other tables", session.address),
            "name an empty or new schema with ?schema=NAME",
        )),
        _ => format(session).and_then(|format| check_format(session, format)).map(|()| true),
    }
}

/// Makes the store in the open transaction.
pub fn create(session: &mut Session) -> Stored<()> {
    let schema = session.schema().to_owned();
    let mut sql = include_str!("../../../schema/postgres-1.sql").replace("{schema}", &schema);
    // `IF NOT EXISTS` would need the right to create schemas even where this one is there.
    let count = format!("SELECT count(*) FROM pg_namespace WHERE nspname = '{schema}'");
    if select_number(session, count)? == 0 {
        sql = format!("CREATE SCHEMA \"{schema}\"; {sql}");
    }
    session.hide_until_synced();
    session.run_script(&sql)?;
    add_push(session).map(drop)
}

/// Adds the function for applications, which a store of the first release lacks. Returns whether it
/// was missing.
pub fn add_push(session: &mut Session) -> Stored<bool> {
    let count = "SELECT count(to_regprocedure('@push(text, text, json, text, text)'))";
    if select_number(session, count.into())? > 0 {
        return Ok(false);
    }
    let sql =
        include_str!("../../../schema/postgres-push.sql").replace("{schema}", session.schema());
    session.run_script(&sql).map(|()| true)
}

/// Must come before an update of `evq_log`. That table has no key, and the server refuses to update
/// such a one while it is published.
pub fn allow_log_update() -> Statement {
    Statement::new(
        "DO $$ BEGIN \
           IF EXISTS (SELECT FROM pg_publication) \
             AND (SELECT relreplident = 'd' FROM pg_class WHERE oid = '@evq_log'::regclass) \
             AND EXISTS (SELECT FROM pg_publication_tables \
                         WHERE format('\"%s\".%s', schemaname, tablename) = '@evq_log') \
           THEN ALTER TABLE @evq_log REPLICA IDENTITY FULL; END IF; \
         END $$",
    )
}
