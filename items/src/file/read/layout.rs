//! Works out from the start of a file how to read it.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8};
use serde::{Deserialize, Serialize};

use super::frames::{Frames, Position, at_line};
use super::header;
use super::source::Source;
use super::syntax::fixed::Fixed;
use super::syntax::json::{self, Nesting};
use super::syntax::{self, Syntax};
use crate::Header;
use crate::file::format::{Format, encoding_named, separator_byte};
use crate::file::input::Input;

/// As many as a spreadsheet has.
pub(super) const MAX_COLUMNS: usize = 16_384;
/// Titles and the header must end within this.
const SAMPLE_BYTES: u64 = 1 << 20;

/// How one file is read. It is stored with the split, so that every node reads alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Layout {
    pub syntax: Syntax,
    pub columns: Vec<String>,
    gzip: bool,
    encoding: String,
    /// The stream is turned into UTF-8 as a whole. Otherwise each record is, and the file can be sliced.
    transcoded: bool,
    has_decimal_commas: bool,
}

/// What stands before the first record.
pub(super) struct Preamble {
    pub layout: Layout,
    pub start: Position,
    pub control_line: Option<(u64, String)>,
}

/// The first bytes of a file, less the lines that have been dealt with.
pub(super) struct Sample<'a> {
    pub path: &'a Path,
    pub start: Position,
    pub is_whole: bool,
    all: Vec<u8>,
    encoding: &'static Encoding,
}

impl Layout {
    pub fn can_seek(&self) -> bool {
        !self.gzip && !self.transcoded
    }

    pub fn frames(&self, source: &Source, from: Position, input: &Input) -> Result<Frames> {
        let transcode = self.transcoded.then_some(encoding_named(&self.encoding)?);
        let stream = source.stream(self.gzip, transcode, from.offset);
        let stream = stream.with_context(|| format!("cannot read {}", source.path.display()))?;
        Ok(Frames::new(stream, from, self.syntax.clone(), &source.path, input.max_record_bytes()))
    }

    /// The encoding of the bytes in a frame.
    pub fn frame_encoding(&self) -> Result<&'static Encoding> {
        if self.transcoded { Ok(UTF_8) } else { encoding_named(&self.encoding) }
    }

    pub fn encoding_name(&self) -> &str {
        &self.encoding
    }

    pub fn header(&self, path: &Path, input: &Input) -> Header {
        let spelling = input.spelling.clone();
        Header::new(&self.columns).with_origin(path.display().to_string()).with_spelling(
            if self.has_decimal_commas { spelling.doubting_points() } else { spelling },
        )
    }
}

impl Preamble {
    pub fn read(source: &Source, input: &Input) -> Result<Self> {
        let (path, options) = (source.path.as_path(), &input.options);
        let format = Format::of(path, options.format, &options.fields)?;
        let (mut sample, mut layout) = Sample::take(source, input, format)?;
        // It is as likely a failed transfer as a day with nothing in it.
        ensure!(
            options.allow_empty || !sample.is_whole || !sample.bytes().trim_ascii().is_empty(),
            "{} is empty: set `allow_empty` if that is no error",
            path.display()
        );
        let control_line = input.controls.header.as_ref().map(|_| sample.take_line());
        while sample.start.line <= options.skip_lines.unwrap_or(0) && !sample.bytes().is_empty() {
            sample.take_line();
        }
        ensure!(
            sample.is_whole || !sample.bytes().is_empty(),
            "{}: the lines above the records take more than {SAMPLE_BYTES} bytes",
            path.display()
        );
        match format {
            Format::Csv | Format::Tsv => csv(input, format, &mut sample, &mut layout)?,
            Format::Fixed => fixed(input, &mut sample, &mut layout),
            Format::Json | Format::Jsonl => layout.syntax = json(input, format, &mut sample)?,
            #[cfg(feature = "xml")]
            Format::Xml => {
                let xml = syntax::xml::Xml::new(
                    sample.bytes(),
                    options.record.as_deref(),
                    options.allow_empty,
                );
                layout.syntax = Syntax::Xml(xml);
            }
            #[cfg(not(feature = "xml"))]
            Format::Xml => {}
        }
        ensure!(
            !input.controls.any() || layout.syntax.outline().is_none(),
            "{}: control lines are for CSV, fixed-width and JSON Lines files",
            path.display()
        );
        Ok(Self { layout, start: sample.start, control_line })
    }
}

fn csv(input: &Input, format: Format, sample: &mut Sample<'_>, layout: &mut Layout) -> Result<()> {
    let mut input = Cow::Borrowed(input);
    // Excel's way to state the separator.
    if let [b's', b'e', b'p', b'=', separator, b'\r' | b'\n', ..] = *sample.bytes() {
        input.to_mut().separator.get_or_insert(separator_byte(separator.into())?);
        sample.take_line();
    }
    match header::find(&input, sample, if format == Format::Tsv { b'\t' } else { b',' })? {
        Some(found) => {
            (layout.syntax, layout.columns) = (Syntax::Csv(found.csv), found.names);
            layout.has_decimal_commas = found.has_decimal_commas;
            sample.start = found.start;
        }
        None if sample.is_whole
            && (input.options.allow_empty || !input.options.columns.is_empty()) =>
        {
            sample.start = sample.start.after(sample.bytes());
        }
        None => bail!(
            "{} has not even a header: set `allow_empty` if that is no error",
            sample.path.display()
        ),
    }
    Ok(())
}

fn fixed(input: &Input, sample: &mut Sample<'_>, layout: &mut Layout) {
    let options = &input.options;
    let fixed = Fixed {
        fields: options.fields.clone(),
        in_bytes: options.widths_in_bytes,
        short_lines: options.short_lines,
    };
    layout.columns = fixed.fields.iter().filter_map(|field| field.name.clone()).collect();
    // A first line that holds the names of the fields is a header.
    let (start, mut positions) = (sample.start, Vec::new());
    let first = sample.take_line().1;
    let _ =
        fixed.split(&first, |text| positions.push(Header::position_among(&layout.columns, text)));
    if !positions.into_iter().eq((0..layout.columns.len()).map(Some)) {
        sample.start = start;
    }
    layout.syntax = Syntax::Fixed(fixed);
}

/// An array and JSON Lines are each read whichever extension they have.
fn json(input: &Input, format: Format, sample: &mut Sample<'_>) -> Result<Syntax> {
    let bytes = sample.bytes();
    let content = bytes.trim_ascii_start();
    let first_line = content.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    let (nesting, inside) = match (&input.options.record, content.first()) {
        (_, Some(b'[')) => (Nesting::Array, bytes.len() - content.len() + 1),
        (Some(key), _) => {
            let missing = || {
                at_line(
                    sample.path,
                    sample.start.line,
                    format_args!("there is no array under the key {key:?}: correct `record`"),
                )
            };
            (Nesting::ArrayInObject, json::array_under(bytes, key).ok_or_else(missing)?)
        }
        _ if format == Format::Jsonl && first_line.trim_ascii() != b"{" => {
            return Ok(Syntax::JsonLines);
        }
        _ => (Nesting::Nothing, 0),
    };
    sample.start = sample.start.after(&bytes[..inside]);
    Ok(Syntax::JsonObjects(nesting))
}

impl<'a> Sample<'a> {
    /// With the layout as far as the bytes tell it.
    fn take(source: &'a Source, input: &Input, format: Format) -> Result<(Self, Layout)> {
        let path = source.path.as_path();
        let read = |gzip, transcode, len| {
            let mut bytes = Vec::new();
            let read = source
                .stream(gzip, transcode, 0)
                .and_then(|stream| stream.take(len).read_to_end(&mut bytes));
            read.map(|_| bytes).with_context(|| format!("cannot read {}", path.display()))
        };
        let gzip = read(false, None, 2)? == b"\x1f\x8b";
        let mut all = read(gzip, None, SAMPLE_BYTES)?;
        ensure!(
            !all.starts_with(b"PK\x03\x04") && !all.starts_with(b"\xd0\xcf\x11\xe0"),
            "{} is a workbook or a zip archive: save it as CSV, or unpack it",
            path.display()
        );
        let mut encoding = Encoding::for_bom(&all).map(|(encoding, _)| encoding).or(input.encoding);
        #[cfg(feature = "xml")]
        if let (None, Format::Xml, Some(label)) =
            (encoding, format, syntax::xml::declared_encoding(&all))
        {
            // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
            encoding = Some(
                encoding_named(&label).map_err(|why| at_line(path, 1, why))?.output_encoding(),
            );
        }
        let encoding = *encoding.get_or_insert(UTF_8);
        let transcoded = encoding != UTF_8 && (!encoding.is_single_byte() || format == Format::Xml);
        if transcoded {
            all = read(gzip, Some(encoding), SAMPLE_BYTES)?;
        }
        let layout = Layout {
            syntax: Syntax::JsonLines,
            columns: Vec::new(),
            gzip,
            encoding: encoding.name().to_owned(),
            transcoded,
            has_decimal_commas: false,
        };
        let start =
            Position { offset: if all.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 }, line: 1 };
        let is_whole = (all.len() as u64) < SAMPLE_BYTES;
        Ok((Self { path, start, is_whole, all, encoding: layout.frame_encoding()? }, layout))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.all[self.start.offset as usize..]
    }

    pub fn between(&self, from: Position, to: Position) -> &[u8] {
        &self.all[from.offset as usize..to.offset as usize]
    }

    pub fn lossy<'b>(&self, bytes: &'b [u8]) -> Cow<'b, str> {
        self.encoding.decode_without_bom_handling(bytes).0
    }

    /// The next line, with its number.
    fn take_line(&mut self) -> (u64, String) {
        let bytes = self.bytes();
        let (content, len) =
            syntax::line(bytes, true).map_or((0, 0), |line| (line.content, line.len));
        let line = (self.start.line, self.lossy(&bytes[..content]).into_owned());
        self.start = self.start.after(&bytes[..len]);
        line
    }
}
