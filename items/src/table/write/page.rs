//! Rows that fit their table, in a few buffers that the whole chunk shares.

use std::fmt::{Display, Write};
use std::sync::Arc;

use rowcall_core::sql::Cell;

use super::plan::Plan;

/// No database takes more in one value, and a [`Slot`] has room for its length.
pub(super) const VALUE_BYTES: u64 = 1 << 30;

/// One value. Text and bytes are a start and a length in the page's buffer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Slot {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(usize, u32),
    Bytes(usize, u32),
}

#[derive(Default)]
pub(super) struct Buffers {
    text: String,
    bytes: Vec<u8>,
}

impl Buffers {
    #[inline]
    pub fn text(&mut self, text: &str) -> Slot {
        self.text.push_str(text);
        Slot::Text(self.text.len() - text.len(), text.len() as u32)
    }

    pub fn spell(&mut self, value: impl Display) -> Slot {
        let start = self.text.len();
        // Writing to a `String` cannot fail.
        let _ = write!(self.text, "{value}");
        Slot::Text(start, (self.text.len() - start) as u32)
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> Slot {
        self.bytes.extend_from_slice(bytes);
        Slot::Bytes(self.bytes.len() - bytes.len(), bytes.len() as u32)
    }
}

/// Rows with the same columns.
pub(super) struct Page {
    pub plan: Arc<Plan>,
    pub slots: Vec<Slot>,
    pub buffers: Buffers,
}

/// A row that is ready to load.
pub(super) struct Fitted {
    pub page: Arc<Page>,
    /// Where its slots start.
    pub start: usize,
}

impl Fitted {
    pub fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        (0..self.page.plan.columns.len()).map(|column| self.cell(column))
    }

    #[inline]
    pub fn cell(&self, column: usize) -> Cell<'_> {
        let Buffers { text, bytes } = &self.page.buffers;
        match self.page.slots[self.start + column] {
            Slot::Null => Cell::Null,
            Slot::Bool(flag) => Cell::Bool(flag),
            Slot::Int(number) => Cell::Int(number),
            Slot::Float(number) => Cell::Float(number),
            Slot::Text(start, length) => Cell::Text(&text[start..start + length as usize]),
            Slot::Bytes(start, length) => Cell::Bytes(&bytes[start..start + length as usize]),
        }
    }
}
