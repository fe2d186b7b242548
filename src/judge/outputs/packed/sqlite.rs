//! The tables of an SQLite database, row by row.
//!
//! The file may come from a stranger. It is opened in memory and read-only, and none of the SQL in it is evaluated:
//! no view, trigger, virtual table or computed column.

use std::io::{self, Read};

use bytes::Bytes;
use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, MAIN_DB, Statement};

use super::{Member, Members, damaged, rows};

pub const MAGIC: &[u8] = b"SQLite format 3\0";
/// Two bytes of the header say whether there is a write-ahead log, which a database in memory cannot have.
const JOURNAL_MODE: usize = 18;
const WITHOUT_LOG: [u8; 2] = [1, 1];

/// Tools such as SQLAlchemy write a table's constraints and indexes in any order, so the text of those is left out.
const DEFINITIONS: &str =
    "SELECT type, name, sql FROM sqlite_schema WHERE type != 'index' AND rootpage = 0 ORDER BY name";
const TABLES: &str = "SELECT name FROM sqlite_schema WHERE type = 'table' AND rootpage > 0 \
                      AND sql LIKE 'CREATE TABLE %' AND name NOT GLOB 'sqlite_*' ORDER BY name";
/// `hidden` is 2 for a column that is computed when it is read.
const COLUMNS: &str = "SELECT name FROM pragma_table_xinfo(?) WHERE hidden != 2 ORDER BY cid";

pub struct Database {
    connection: Connection,
    /// Each member's name, and the query for its rows.
    queries: Vec<(String, String)>,
}

pub fn open(file: Bytes) -> io::Result<Database> {
    let (before, after) = file.split_at_checked(JOURNAL_MODE).ok_or_else(damaged)?;
    let patched = before.chain(&WITHOUT_LOG[..]).chain(after.get(WITHOUT_LOG.len()..).ok_or_else(damaged)?);
    load(patched, file.len()).map_err(io::Error::other)
}

fn load(file: impl Read, size: usize) -> rusqlite::Result<Database> {
    let mut connection = Connection::open_in_memory()?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    connection.deserialize_read_exact(MAIN_DB, file, size, true)?;
    connection.execute_batch("PRAGMA cell_size_check = ON; PRAGMA temp_store = MEMORY")?;

    let mut queries = vec![("definitions".to_owned(), DEFINITIONS.to_owned())];
    for table in names(&connection, TABLES, [])? {
        let columns: Vec<_> = names(&connection, COLUMNS, [&table])?.iter().map(|name| quoted(name)).collect();
        // An index would give the rows in another order than that in which they were written.
        let query = format!("SELECT {} FROM {} NOT INDEXED", columns.join(", "), quoted(&table));
        queries.push((format!("table {table}"), query));
    }
    Ok(Database { connection, queries })
}

fn names(connection: &Connection, query: &str, parameters: impl rusqlite::Params) -> rusqlite::Result<Vec<String>> {
    connection.prepare(query)?.query_map(parameters, |row| row.get(0))?.collect()
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub struct Tables<'a> {
    connection: &'a Connection,
    queries: std::slice::Iter<'a, (String, String)>,
    statement: Option<Statement<'a>>,
}

impl<'a> Tables<'a> {
    pub fn new(database: &'a Database) -> Self {
        Self { connection: &database.connection, queries: database.queries.iter(), statement: None }
    }
}

impl Members for Tables<'_> {
    fn next(&mut self) -> io::Result<Option<Member<'_>>> {
        let Some((name, query)) = self.queries.next() else { return Ok(None) };
        let statement = self.statement.insert(self.connection.prepare(query).map_err(io::Error::other)?);
        let headings: Vec<_> = statement.column_names().map(String::from).collect();
        let (width, mut found) = (headings.len(), statement.raw_query());
        let mut next_row = move || -> rusqlite::Result<_> {
            let Some(row) = found.next()? else { return Ok(None) };
            let cells = (0..width).map(|index| row.get_ref(index).map(cell)).collect::<Result<Vec<_>, _>>()?;
            Ok(Some(rows::line(cells)))
        };
        Ok(Some(Member::table(name.as_str(), rows::table(headings, move || next_row().map_err(io::Error::other)))))
    }
}

fn cell(value: ValueRef) -> String {
    match value {
        ValueRef::Null => "NULL".into(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => format!("{number:?}"),
        ValueRef::Text(text) => rows::text(text),
        ValueRef::Blob(bytes) => rows::binary(bytes),
    }
}
