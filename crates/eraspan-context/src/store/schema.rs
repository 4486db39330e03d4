//! The SQLite file's format, and the steps from each version to the next.

use eraspan::server::HandlerResult;
use rusqlite::{Connection, TransactionBehavior};

/// "ersp", which tells our file from any other database.
const APPLICATION_ID: i32 = 0x6572_7370;

/// A file's `user_version` is the number of these that it has had. Released steps never change.
pub(super) const MIGRATIONS: &[&str] = &["
    CREATE TABLE records (
        space TEXT NOT NULL,
        key TEXT NOT NULL,
        expires_at INTEGER,
        value TEXT NOT NULL,
        UNIQUE (space, key)
    ) STRICT;
    CREATE INDEX records_by_expiry ON records (expires_at) WHERE expires_at IS NOT NULL;
"];

/// It only reads, and refuses a file that we must not write to.
pub(super) fn version(connection: &Connection, migrations: &[&str]) -> HandlerResult<usize> {
    let (version, application, tables): (u32, i32, u32) = connection.query_row(
        "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_user_version, pragma_application_id",
        [],
        |row| row.try_into(),
    )?;
    let (version, known) = (version as usize, migrations.len());
    if application != APPLICATION_ID && (application, version, tables) != (0, 0, 0) {
        return Err("it is another program's database; move it aside".into());
    }
    if version > known {
        return Err(format!("it has format {version}, and this release reads up to {known}; upgrade").into());
    }
    Ok(version)
}

pub(super) fn migrate(connection: &mut Connection, migrations: &[&str]) -> HandlerResult<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Read under the lock, since another process may have come first.
    for step in &migrations[version(&transaction, migrations)?..] {
        transaction.execute_batch(step)?;
    }
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", u32::try_from(migrations.len())?)?;
    Ok(transaction.commit()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_format() -> Connection {
        let mut connection = Connection::open_in_memory().unwrap();
        migrate(&mut connection, &MIGRATIONS[..1]).unwrap();
        connection.execute("INSERT INTO records VALUES ('s', 'k', NULL, 'kept')", []).unwrap();
        connection
    }

    #[test]
    fn an_older_file_gains_each_step_once_and_an_older_release_then_refuses_it() {
        let mut connection = first_format();
        let next = [MIGRATIONS, &["UPDATE records SET value = value || '!'"]].concat();
        migrate(&mut connection, &next).unwrap();
        migrate(&mut connection, &next).unwrap();
        let value: String = connection.query_row("SELECT value FROM records", [], |row| row.get(0)).unwrap();
        assert_eq!(value, "kept!");
        assert!(version(&connection, MIGRATIONS).unwrap_err().to_string().contains("upgrade"));
    }

    #[test]
    fn a_step_that_fails_leaves_the_file_as_it_was() {
        let mut connection = first_format();
        let next = [MIGRATIONS, &["DELETE FROM records", "NOT SQL"]].concat();
        migrate(&mut connection, &next).unwrap_err();
        let count: u32 = connection.query_row("SELECT count(*) FROM records", [], |row| row.get(0)).unwrap();
        assert_eq!((count, version(&connection, &next).unwrap()), (1, 1));
    }

    #[test]
    fn another_programs_database_is_refused() {
        let mut connection = Connection::open_in_memory().unwrap();
        connection.execute("CREATE TABLE theirs (x)", []).unwrap();
        assert!(migrate(&mut connection, MIGRATIONS).unwrap_err().to_string().contains("another program"));
    }
}
