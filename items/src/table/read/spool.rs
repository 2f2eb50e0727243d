//! The rest of a query in a temporary file, for a key that the database cannot seek by.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use rowcall_core::StepResult;
use rowcall_core::sql::{Cell, Value};

use super::collect::Collector;

const BUFFER_BYTES: usize = 128 << 10;

/// Each row is one byte that says whether its key is a new one, its length, and its values.
pub(super) struct Spool(BufReader<File>);

/// Takes rows that have `width` values and then the rank of their key.
pub(super) struct Spooling {
    file: io::Result<BufWriter<File>>,
    width: usize,
    row: Vec<u8>,
    rank: Value,
}

impl Spooling {
    pub fn new(width: usize) -> io::Result<Self> {
        let file = Ok(BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile()?));
        Ok(Self { file, width, row: Vec::new(), rank: Value::Null })
    }

    pub fn take(&mut self, column: usize, cell: Cell<'_>) {
        if let Err(error) = self.write(column, cell) {
            self.file = Err(error);
        }
    }

    fn write(&mut self, column: usize, cell: Cell<'_>) -> io::Result<()> {
        let Ok(file) = &mut self.file else { return Ok(()) };
        if column < self.width {
            return postcard::to_extend(&cell, &mut self.row).map_err(io::Error::other);
        }
        let is_new_key = std::mem::replace(&mut self.rank, cell.into()) != self.rank;
        file.write_all(&[is_new_key.into()])?;
        file.write_all(&self.row.len().to_ne_bytes())?;
        file.write_all(&self.row)?;
        self.row.clear();
        Ok(())
    }

    pub fn finish(self) -> io::Result<Spool> {
        let mut file = self.file?.into_inner()?;
        file.rewind()?;
        Ok(Spool(BufReader::with_capacity(BUFFER_BYTES, file)))
    }
}

impl Spool {
    /// Hands over `limit` rows, and those that share the last one's key, up to `most` in all.
    /// Returns whether no row is left.
    pub fn replay(
        &mut self,
        to: &mut Collector<'_>,
        limit: usize,
        most: usize,
    ) -> StepResult<bool> {
        let mut row = Vec::new();
        while let Some(&is_new_key) = self.0.fill_buf()?.first() {
            if to.rows >= if is_new_key == 1 { limit } else { most } {
                return Ok(false);
            }
            self.0.consume(1);
            let mut length = [0; size_of::<usize>()];
            self.0.read_exact(&mut length)?;
            row.resize(usize::from_ne_bytes(length), 0);
            self.0.read_exact(&mut row)?;
            let (mut rest, mut column) = (row.as_slice(), 0);
            while !rest.is_empty() {
                let (cell, later) = postcard::take_from_bytes(rest)?;
                to.take(column, cell);
                (rest, column) = (later, column + 1);
            }
        }
        Ok(true)
    }
}
