//! Bulk writes through SQLite's own interface. sqlx would allocate for each value and send it to
//! another thread, which takes as long as the insert.

#![allow(unsafe_code)]

use std::ffi::c_int;

use std::marker::PhantomData;
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;

use libsqlite3_sys as sqlite;
use rowcall_core::sql::sqlx::{db_error, execute, inserts, sql_str};
use rowcall_core::sql::{Cell, DbError, DbErrorKind, DbResult, Load};
use sqlx::SqliteConnection;
use sqlx::sqlite::LockedSqliteHandle;

use crate::driver::{SYNTAX, SqliteDriver};

/// Larger statements take longer to prepare than they save.
const VALUES_PER_STATEMENT: usize = 512;

pub(crate) async fn load(connection: &mut SqliteConnection, load: Load<'_>) -> DbResult<()> {
    let (suffix, rows) =
        (load.on_conflict(&SYNTAX), VALUES_PER_STATEMENT / load.columns.len().max(1));
    let inserts: Vec<_> = inserts::<SqliteDriver>(load, &suffix, move |_| rows).collect();
    let mut rest = inserts.as_slice();
    while let Some((text, cells)) = rest.first() {
        let locked = connection.lock_handle().await.map_err(db_error::<SqliteDriver>)?;
        let done = run_alike(locked, rest)?;
        if done == 0 {
            // The connections to a database in memory lock tables, and sqlx knows how to wait.
            execute::<SqliteDriver>(connection, sql_str(&**text), cells).await?;
        }
        rest = &rest[done.max(1)..];
    }
    Ok(())
}

/// Runs the first inserts that share their text, until one meets a locked table. Returns how many.
fn run_alike(
    mut connection: LockedSqliteHandle<'_>,
    inserts: &[(Arc<str>, &[Cell<'_>])],
) -> DbResult<usize> {
    let (first, mut done) = (&inserts[0].0, 0);
    // SAFETY: the connection is open, and locked until after the statement is dropped.
    let statement = unsafe { Statement::prepare(connection.as_raw_handle(), first) };
    let ran = statement.and_then(|mut statement| {
        let mut alike = inserts.iter().take_while(|(text, _)| Arc::ptr_eq(text, first));
        alike.try_for_each(|(_, cells)| statement.run(cells).map(|()| done += 1))
    });
    match (ran, connection.last_error()) {
        (Ok(()), _) => Ok(done),
        (Err(code), _) if code & 0xff == sqlite::SQLITE_LOCKED => Ok(done),
        (Err(_), Some(error)) => Err(db_error::<SqliteDriver>(error.into())),
        (Err(code), None) => Err(DbError::new(
            DbErrorKind::BadValue,
            format!("SQLite refused a value, with code {code}"),
        )),
    }
}

/// It reads the values that are bound to it in place, so they must outlive it.
struct Statement<'values>(NonNull<sqlite::sqlite3_stmt>, PhantomData<&'values ()>);

impl<'values> Statement<'values> {
    /// # Safety
    /// Nothing else may use or close `handle` until the statement is dropped.
    unsafe fn prepare(handle: NonNull<sqlite::sqlite3>, text: &str) -> Result<Self, c_int> {
        let (length, mut statement) =
            (c_int::try_from(text.len()).or(Err(sqlite::SQLITE_TOOBIG))?, null_mut());
        // SAFETY: SQLite reads `length` bytes of the text, and keeps no pointer to it.
        let code = unsafe {
            sqlite::sqlite3_prepare_v2(
                handle.as_ptr(),
                text.as_ptr().cast(),
                length,
                &mut statement,
                null_mut(),
            )
        };
        Ok(Self(NonNull::new(statement).ok_or(code)?, PhantomData))
    }

    /// An error is SQLite's code.
    fn run(&mut self, cells: &[Cell<'values>]) -> Result<(), c_int> {
        let (statement, in_place) = (self.0.as_ptr(), sqlite::SQLITE_STATIC());
        // SAFETY: the statement is live, and each pointer comes with its length and outlives it.
        unsafe {
            sqlite::sqlite3_reset(statement);
            for (place, cell) in (1..).zip(cells) {
                let code = match *cell {
                    Cell::Null => sqlite::sqlite3_bind_null(statement, place),
                    Cell::Bool(flag) => sqlite::sqlite3_bind_int(statement, place, flag.into()),
                    Cell::Int(number) => sqlite::sqlite3_bind_int64(statement, place, number),
                    Cell::Float(number) => sqlite::sqlite3_bind_double(statement, place, number),
                    Cell::Text(text) => {
                        let (start, length) = (text.as_ptr().cast(), text.len() as u64);
                        sqlite::sqlite3_bind_text64(
                            statement,
                            place,
                            start,
                            length,
                            in_place,
                            sqlite::SQLITE_UTF8 as u8,
                        )
                    }
                    Cell::Bytes(bytes) => {
                        let (start, length) = (bytes.as_ptr().cast(), bytes.len() as u64);
                        sqlite::sqlite3_bind_blob64(statement, place, start, length, in_place)
                    }
                };
                if code != sqlite::SQLITE_OK {
                    return Err(code);
                }
            }
            match sqlite::sqlite3_step(statement) {
                sqlite::SQLITE_DONE => Ok(()),
                code => Err(code),
            }
        }
    }
}

impl Drop for Statement<'_> {
    fn drop(&mut self) {
        // SAFETY: the statement is live, and is not used again.
        unsafe { sqlite::sqlite3_finalize(self.0.as_ptr()) };
    }
}
