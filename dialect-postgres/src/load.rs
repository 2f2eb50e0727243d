//! Bulk writes: `COPY` for an insert, and one statement over arrays for an upsert.

use core::fmt::NumBuffer;
use std::io::Write;

use rowcall_core::sql::sqlx::{db_error, sql_str};
use rowcall_core::sql::{Cell, DbResult, Load};
use sqlx::PgConnection;

use crate::binary;
use crate::driver::{PgDriver, SYNTAX};

/// The server starts on one piece while the next is being encoded.
const PIECE_BYTES: usize = 64 << 10;

pub(crate) async fn copy(connection: &mut PgConnection, load: Load<'_>) -> DbResult<()> {
    let forms = binary::forms(&load);
    let (format, header, trailer) = match forms {
        Some(_) => ("binary", binary::HEADER, &[0xff, 0xff][..]),
        None => ("text", &[][..], &[][..]),
    };
    let copy = async {
        let text = format!("COPY {} FROM STDIN (FORMAT {format})", load.target(&SYNTAX));
        let mut copy = connection.copy_in_raw(&text).await?;
        let mut piece = Vec::with_capacity(PIECE_BYTES + 1024);
        piece.extend_from_slice(header);
        for row in load.rows() {
            match &forms {
                Some(forms) => binary::encode(forms, row, &mut piece),
                None => encode_text(row, &mut piece),
            }
            if piece.len() >= PIECE_BYTES {
                copy.send(piece.as_slice()).await?;
                piece.clear();
            }
        }
        piece.extend_from_slice(trailer);
        copy.send(piece).await?;
        copy.finish().await
    };
    copy.await.map(drop).map_err(db_error::<PgDriver>)
}

fn encode_text(row: &[Cell<'_>], out: &mut Vec<u8>) {
    for cell in row {
        match cell {
            Cell::Null => out.extend_from_slice(b"\\N"),
            Cell::Text(text) => escape(text.as_bytes(), out),
            Cell::Bytes(_) => {
                out.push(b'\\');
                spell(*cell, out);
            }
            other => spell(*other, out),
        }
        out.push(b'\t');
    }
    out.pop();
    out.push(b'\n');
}

/// Each column travels as an array of text, and is cast to its type with no length or scale, so the
/// column's own checks apply.
pub(crate) async fn upsert(connection: &mut PgConnection, load: Load<'_>) -> DbResult<()> {
    let list = |item: &dyn Fn(usize) -> String| {
        (0..load.columns.len()).map(item).collect::<Vec<_>>().join(", ")
    };
    let text = format!(
        "INSERT INTO {} OVERRIDING SYSTEM VALUE SELECT {} FROM unnest({}) AS given ({}){}",
        load.target(&SYNTAX),
        list(&|index| format!("c{index}::{}", load.columns[index].type_name)),
        list(&|index| format!("${}::text[]", index + 1)),
        list(&|index| format!("c{index}")),
        load.on_conflict(&SYNTAX)
    );
    let spelled = |cell: &Cell<'_>| {
        let mut text = Vec::new();
        spell(*cell, &mut text);
        String::from_utf8(text).ok().filter(|_| *cell != Cell::Null)
    };
    let mut statement = sqlx::query(sql_str(text));
    for index in 0..load.columns.len() {
        statement = statement
            .bind(load.rows().map(|row| row.get(index).and_then(spelled)).collect::<Vec<_>>());
    }
    statement.execute(connection).await.map(drop).map_err(db_error::<PgDriver>)
}

/// A value as the server's input functions read it.
fn spell(cell: Cell<'_>, out: &mut Vec<u8>) {
    // Writing to memory cannot fail.
    match cell {
        Cell::Null => {}
        Cell::Bool(flag) => out.push(if flag { b'1' } else { b'0' }),
        Cell::Int(number) => {
            out.extend_from_slice(number.format_into(&mut NumBuffer::new()).as_bytes())
        }
        Cell::Float(number) => drop(write!(out, "{number}")),
        Cell::Text(text) => out.extend_from_slice(text.as_bytes()),
        Cell::Bytes(bytes) => {
            out.extend_from_slice(b"\\x");
            bytes.iter().for_each(|byte| drop(write!(out, "{byte:02x}")));
        }
    }
}

fn escape(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = text.iter().position(|byte| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r'))
    {
        out.extend_from_slice(&text[..at]);
        out.extend_from_slice(match text[at] {
            b'\t' => b"\\t",
            b'\n' => b"\\n",
            b'\r' => b"\\r",
            _ => b"\\\\",
        });
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
}
