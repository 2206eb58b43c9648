//! The PostgreSQL store.

mod address;
mod ahead;
mod append;
mod bell;
mod changes;
mod connect;
mod connection;
mod first;
mod flush;
mod locks;
mod login;
mod lookup;
mod put;
mod read;
mod row;
mod scans;
mod schema;
mod session;
mod settings;
mod single;
mod socket;
mod sparse;
mod state;
mod statement;
mod tip;
mod tls;
mod trouble;

pub use address::Address;

use super::{Store, Stored, failed, wall_clock_ms};
use crate::wake::Bell;
use crate::wit::{
    Begun, Change, Cursor, Entry, Intent, Lease, Mark, Page, Pushed, Query, Read, RecordsQuery,
    Rows, Scan,
};
use ahead::{GroupReads, Vacancy};
use row::Row;
use session::Session;
use statement::Statement;
use tip::Tip;

const RECORDS_AT_ONCE: u32 = 256;

pub struct Postgres {
    session: Session,
    /// Whether the schema is known to hold a store.
    is_there: bool,
    /// Tells this store from a later one in its place.
    identity: Option<String>,
    open: Option<Open>,
    /// The latest read of the log by a transaction on a group, with that group.
    last_search: Option<(String, Query)>,
    tip: Tip,
    notes: Vec<String>,
    noted_missing: bool,
}

/// The open transaction.
enum Open {
    /// The store does not exist, and the server knows of no transaction.
    OnNothing,
    /// It has made the store.
    Creating,
    OnAll,
    OnGroup(Box<GroupReads>),
}

impl Postgres {
    pub fn new(address: Address) -> Self {
        Postgres {
            session: Session::new(address),
            is_there: false,
            identity: None,
            open: None,
            last_search: None,
            tip: Tip::default(),
            notes: Vec::new(),
            noted_missing: false,
        }
    }

    pub fn with_warning(mut self, warning: Option<String>) -> Self {
        self.notes.extend(warning.map(|warning| format!("warning: {warning}")));
        self
    }

    fn look(&mut self) -> Stored<bool> {
        self.is_there = self.is_there || schema::look(&mut self.session)?;
        Ok(self.is_there)
    }

    /// Whether the store is there. If not, that is noted once.
    fn exists(&mut self) -> Stored<bool> {
        let exists = match self.open {
            Some(Open::OnNothing) => false,
            Some(_) => true,
            None => self.look()?,
        };
        if !exists && !std::mem::replace(&mut self.noted_missing, true) {
            self.notes.push(format!("there is no queue at {}", self.session.address));
        }
        Ok(exists)
    }

    fn select<T>(
        &mut self,
        statement: Statement,
        convert: fn(&Row) -> Stored<T>,
    ) -> Stored<Vec<T>> {
        if !self.exists()? {
            return Ok(Vec::new());
        }
        lookup::each(&self.session.ask(vec![statement])?[0], convert)
    }

    fn group_reads(&self) -> Option<&GroupReads> {
        match &self.open {
            Some(Open::OnGroup(reads)) => Some(reads),
            _ => None,
        }
    }

    fn vacancy(&self) -> Option<&Vacancy> {
        self.group_reads()?.vacancy.as_ref()
    }

    /// Opens a transaction that locks all state, and makes the store unless someone else just has.
    fn begin_on_missing(&mut self, intent: Intent) -> Stored<()> {
        let mut statements = self.session.begin(intent)?;
        statements.push(locks::state(self.session.schema(), None, None));
        self.open = Some(Open::OnAll);
        self.session.ask(statements)?;
        if !self.look()? {
            self.open = Some(Open::Creating);
            schema::create(&mut self.session)?;
        }
        Ok(())
    }

    /// Runs statements, the last of which updates `evq_log`.
    fn update_log(&mut self, statements: impl IntoIterator<Item = Statement>) -> Stored<()> {
        self.session.hide_until_synced();
        let statements = [schema::allow_log_update()].into_iter().chain(statements);
        self.session.ask(statements.collect()).map(drop)
    }
}

impl Store for Postgres {
    fn begin(&mut self, intent: Intent) -> Stored<u64> {
        Ok(self.begin_with(intent, None, &[])?.now_ms)
    }

    fn begin_with(&mut self, intent: Intent, group: Option<&str>, reads: &[Read]) -> Stored<Begun> {
        if !intent.create && !self.exists()? {
            self.open = Some(Open::OnNothing);
            let rows = self.read_all(reads)?;
            return Ok(Begun { now_ms: wall_clock_ms(), rows, alone: true, undisturbed: false });
        }
        let mut statements = Vec::new();
        let was_there = self.look()?;
        if was_there {
            statements = self.session.begin(intent)?;
            if intent.write {
                let first_step = group.and_then(|_| self.session.unsync_early());
                statements.push(locks::state(self.session.schema(), group, first_step));
            }
            self.open =
                Some(group.map_or(Open::OnAll, |it| Open::OnGroup(GroupReads::new(it).into())));
        } else {
            self.begin_on_missing(intent)?;
        }
        let head_at = statements.len();
        statements.push(lookup::head(reads));
        statements.extend(reads.iter().filter_map(lookup::statement));
        let guess_at = statements.len();
        let searches = intent.write && reads.iter().any(|read| matches!(read, Read::Unfinished(_)));
        let earlier = self.last_search.as_ref().filter(|(it, _)| searches && Some(&**it) == group);
        let known_end = self.tip.end();
        if let Some((group, query)) = earlier {
            statements.extend(ahead::guess(group, query, known_end));
        }

        let mut replies = match was_there {
            true => self.session.ask_first(statements)?,
            false => self.session.ask(statements)?,
        };
        if let (Some(Open::OnGroup(reads)), Some((_, query))) = (&mut self.open, earlier) {
            reads.keep_guess(query, known_end, replies.split_off(guess_at))?;
        }
        if intent.write && self.group_reads().is_some() {
            let lock = &replies[head_at - 1][0];
            self.session.was_in_line = lock.get(0)?;
        }
        let head = &replies[head_at];
        let (now_ms, format) = lookup::clock_and_format(head)?;
        // A newer evq may have raised the format since the last transaction.
        if intent.write {
            schema::check_format(&self.session, format)?;
        }
        let rows = self.results(reads, head, &replies[head_at + 1..guess_at])?;
        if let Some(Open::OnGroup(known)) = &mut self.open {
            known.keep_found(reads, &rows);
        }
        Ok(Begun { now_ms, rows, alone: self.group_reads().is_none(), undisturbed: false })
    }

    fn read_all(&mut self, reads: &[Read]) -> Stored<Vec<Rows>> {
        if !self.exists()? {
            return self.checked(|identity| lookup::results(reads, &[], &[], identity));
        }
        let known = reads.iter().map(|read| self.vacancy()?.answer(read));
        if let Some(results) = known.collect() {
            return Ok(results);
        }
        if let [Read::Log(query), others @ ..] = reads
            && let Some(scans) = self.scans_at_tip(query, others)?
        {
            return Ok(scans.into_iter().map(Rows::Scan).collect());
        }
        let has_values = reads.iter().any(|read| matches!(read, Read::Value(_)));
        let statements = reads.iter().filter_map(lookup::statement);
        let statements = statements.chain(has_values.then(|| lookup::head(reads)));
        let replies = self.session.ask(statements.collect())?;
        let head = replies.last().filter(|_| has_values).map_or(&[][..], Vec::as_slice);
        self.results(reads, head, &replies)
    }

    fn setbacks(&mut self) -> u32 {
        self.session.setbacks
    }

    fn raise_format(&mut self, format: u32) -> Stored<()> {
        // A lone append takes no lock on the state. It reads the format under this table's lock.
        self.update_log([
            Statement::new("LOCK TABLE @evq_log"),
            Statement::new("UPDATE @evq_log SET format = greatest(format, $1)")
                .numbers([format.into()]),
        ])
    }

    fn commit(&mut self, changes: &[Change], wake: bool) -> Stored<()> {
        if !self.exists()? {
            let message = format!("there is no queue at {}", self.session.address);
            return Err(failed(message, "check --db"));
        }
        self.session.commit(changes::statements(changes, self.group_reads()), wake)?;
        if let Some(Open::Creating) = self.open.take() {
            let Session { address, .. } = &self.session;
            self.notes.push(format!("created the schema {} in {address}", address.schema()));
        }
        Ok(())
    }

    fn rollback(&mut self) {
        self.open = None;
        self.session.rollback();
    }

    fn confirm(&mut self) -> Stored<()> {
        self.open = None;
        self.session.confirm()
    }

    fn read(&mut self, query: &Query) -> Stored<Scan> {
        self.scan(query, false)
    }

    fn append(&mut self, events: &Page, durable: bool) -> Stored<Vec<Pushed>> {
        if self.open.is_some() {
            return append::in_transaction(&mut self.session, events);
        }
        let result = match self.look()? {
            true => append::alone(&mut self.session, events, durable),
            false => self
                .begin(Intent { write: true, durable, create: true })
                .and_then(|_| append::in_transaction(&mut self.session, events))
                .and_then(|pushed| self.commit(&[], true).map(|()| pushed)),
        };
        self.rollback();
        result
    }

    fn cursors(&mut self, worker: Option<&str>) -> Stored<Vec<Cursor>> {
        let select = match worker {
            Some(name) => Statement::new("SELECT * FROM @cursors WHERE worker_id = $1").text(name),
            None => Statement::new("SELECT * FROM @cursors ORDER BY 1"),
        };
        self.select(select, state::cursor)
    }

    fn marks(&mut self, after: u64, through: u64, limit: u32) -> Stored<Vec<Mark>> {
        if self.vacancy().is_some_and(|vacancy| vacancy.has_no_marks(after, through)) {
            return Ok(Vec::new());
        }
        let sql = "SELECT * FROM @marks WHERE event_id > $1 AND event_id <= $2 ORDER BY 1 LIMIT $3";
        self.select(Statement::new(sql).numbers([after, through, limit.into()]), state::mark)
    }

    fn leases(&mut self, group: &str, after: u64, through: u64, limit: u32) -> Stored<Vec<Lease>> {
        if self.vacancy().is_some_and(|vacancy| vacancy.has_no_leases(group, after, through)) {
            return Ok(Vec::new());
        }
        let rest = "event_id > $2 AND event_id <= $3 ORDER BY event_id LIMIT $4";
        let select = state::select_leases(group, rest);
        self.select(select.numbers([after, through, limit.into()]), state::lease)
    }

    fn unfinished(&mut self, group: &str, after: (u64, u64), limit: u32) -> Stored<Vec<Lease>> {
        self.select(state::select_unfinished(group, after, limit), state::lease)
    }

    fn get_record(&mut self, key: &str) -> Stored<Option<String>> {
        let select = Statement::new("SELECT value FROM @records WHERE key = $1").text(key);
        Ok(self.select(select, |row| row.get(0))?.pop())
    }

    fn records(&mut self, prefix: &str) -> Stored<Vec<Entry>> {
        let mut entries: Vec<Entry> = Vec::new();
        loop {
            let after = entries.last().map(|entry| entry.key.clone());
            let query = RecordsQuery { prefix: prefix.into(), after, limit: RECORDS_AT_ONCE };
            let Some(Rows::Records(page)) = self.read_all(&[Read::Records(query)])?.pop() else {
                unreachable!("a read of records returns records")
            };
            let is_last = page.len() < RECORDS_AT_ONCE as usize;
            entries.extend(page);
            if is_last {
                return Ok(entries);
            }
        }
    }

    fn size(&mut self) -> Stored<u64> {
        let sql = format!(
            "SELECT pg_total_relation_size(oid) FROM pg_class WHERE relkind = 'r' \
             AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = '{}')",
            self.session.schema()
        );
        Ok(self.select(Statement::new(sql), |row| row.number(0))?.iter().sum())
    }

    fn vacuum(&mut self) -> Stored<()> {
        if !self.exists()? {
            return Ok(());
        }
        let connection = self.session.connect_to_write()?;
        connection.warning = None;
        let patience = connection.patience.take();
        let result = connection.run_script("VACUUM (FULL, ANALYZE) @events, @marks, @leases");
        connection.patience = patience;
        let warning = connection.warning.take();
        result.map_err(|trouble| trouble.explain(&self.session.address))?;
        // The server only warns of a table that it passes over.
        warning.map_or(Ok(()), |warning| {
            let message = format!("{} answered: {warning}", self.session.address);
            Err(failed(message, "the events are pruned; run --vacuum as the tables' owner"))
        })
    }

    fn bell(&mut self) -> &mut dyn Bell {
        &mut self.session
    }

    fn before_step(&mut self, has_woken: bool) {
        self.read_ahead(has_woken);
    }

    fn take_note(&mut self) -> Option<String> {
        (!self.notes.is_empty()).then(|| self.notes.remove(0))
    }

    fn apply(&mut self, changes: &[Change]) -> Stored<()> {
        self.session.ask(changes::statements(changes, None)).map(drop)
    }

    fn format(&mut self) -> Stored<u32> {
        Ok(schema::format(&mut self.session)? as u32)
    }

    fn groups(&mut self) -> Stored<Vec<String>> {
        let sql = format!("{} SELECT name FROM names WHERE name IS NOT NULL", state::GROUPS);
        self.select(Statement::new(sql), |row| row.get(0))
    }

    fn export(&mut self, query: &Query) -> Stored<Page> {
        Ok(self.scan(query, true)?.events)
    }

    fn import(&mut self, events: &Page) -> Stored<()> {
        if let Some(row) = events
            .rows()
            .find(|row| [row.event_type, row.worker].iter().any(|name| name.contains(&0)))
        {
            let message = format!(
                "event {} has a NUL in its type or worker, which PostgreSQL cannot hold",
                row.id
            );
            return Err(failed(message, "mend or delete that row"));
        }
        // Pushes to this store wait for the copy, and then come after it.
        self.session.hide_until_synced();
        self.session.ask(vec![locks::log(self.session.schema(), locks::LONG_WAIT)])?;
        append::copy(&mut self.session, events.rows())
    }

    fn init(&mut self) -> Stored<bool> {
        self.begin(Intent { write: true, durable: true, create: true })?;
        let created = matches!(self.open, Some(Open::Creating));
        let added = schema::add_push(&mut self.session)?;
        self.commit(&[], false).map(|()| created || added)
    }

    fn set_end(&mut self, end: u64) -> Stored<()> {
        let sql = "UPDATE @evq_log SET given = $1 RETURNING setval('@event_ids', greatest($1, 1), $1 > 0)";
        self.update_log([Statement::new(sql).numbers([end])])
    }
}
