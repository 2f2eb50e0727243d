//! Segment files, and the tally that names their committed bytes.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Take, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rowcall_core::Tally;
use serde::{Deserialize, Serialize};

use crate::file::control::Totals;
use crate::file::fingerprint;
use crate::file::output::Output;

/// What a [`FileWriter`](super::FileWriter) has written and synced. The sum of a step's is what
/// [`Output::publish`] takes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Written {
    /// `None` until a record is written.
    pub(super) target: Option<Target>,
    pub(super) pieces: Vec<Piece>,
    pub(super) totals: Totals,
    pub(super) marked: u64,
}

/// What all the pieces of one file must agree on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Target {
    pub path: PathBuf,
    options: u64,
    pub columns: Vec<String>,
    /// It holds the segments, hidden beside the file, so that both are on one file system.
    pub folder: PathBuf,
}

/// Bytes of a segment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Piece {
    pub segment: String,
    pub start: u64,
    pub end: u64,
}

impl Written {
    /// The number of records.
    pub fn records(&self) -> u64 {
        self.totals.count
    }
}

impl Tally for Written {
    fn merge(&mut self, later: Self) -> Result<()> {
        let Some(target) = later.target else { return Ok(()) };
        self.target.get_or_insert_with(|| target.clone()).check_same(&target)?;
        for piece in later.pieces {
            match self.pieces.last_mut() {
                Some(last) if last.segment == piece.segment && last.end == piece.start => {
                    last.end = piece.end
                }
                _ => self.pieces.push(piece),
            }
        }
        self.marked += later.marked;
        self.totals.add(&later.totals)
    }
}

impl Target {
    pub fn new(output: &Output, columns: Vec<String>, step: &str) -> Result<Self> {
        let path = std::path::absolute(&output.path)?;
        let name: String = output.file_name()?.chars().filter(|&c| c != '*').take(40).collect();
        let folder = path.with_file_name(format!(".{name}.rowcall-{step}"));
        Ok(Self { path, options: fingerprint(&output.options)?, columns, folder })
    }

    pub fn check_same(&self, other: &Self) -> Result<()> {
        let (path, other_path) = (self.path.display(), other.path.display());
        ensure!(
            self.path == other.path,
            "part of the output went to {path}, and part to {other_path}: give every node the same absolute path"
        );
        ensure!(
            self.options == other.options,
            "part of {path} was written with other options: put them back, or start afresh with `--again`"
        );
        ensure!(
            self.columns == other.columns,
            "part of {path} has the columns {:?}, and part {:?}: set `columns`, and start afresh with `--again`",
            self.columns,
            other.columns
        );
        Ok(())
    }

    pub fn create_folder(&self) -> Result<()> {
        let create = || {
            let is_special = self.path.metadata().is_ok_and(|metadata| !metadata.is_file());
            ensure!(!is_special, "it is there already, and is not a regular file");
            let missing = self.folder.ancestors().take_while(|folder| !folder.exists()).count();
            fs::create_dir_all(&self.folder)?;
            Ok(self.folder.ancestors().skip(1).take(missing).try_for_each(sync_folder)?)
        };
        create().with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// A file that one writer appends to, and nobody else: a writer that was frozen and wakes up harms nothing.
pub(super) struct Segment {
    pub file: File,
    pub name: String,
    len: u64,
}

impl Segment {
    pub fn create(folder: &Path) -> Result<Self> {
        let name = format!("{:016x}", fastrand::u64(..));
        let file = File::create_new(folder.join(&name))
            .with_context(|| format!("cannot write in {}", folder.display()))?;
        Ok(Self { file, name, len: 0 })
    }

    /// Returns once the bytes would survive a power cut.
    pub fn append(&mut self, folder: &Path, bytes: &[u8]) -> io::Result<Piece> {
        let start = self.len;
        self.file.write_all(bytes)?;
        self.file.sync_data()?;
        if start == 0 {
            sync_folder(folder)?;
        }
        self.len += bytes.len() as u64;
        Ok(Piece { segment: self.name.clone(), start, end: self.len })
    }
}

/// An empty segment that is removed, with its folder if that is empty too, unless it is kept. A node
/// that wakes from a freeze may make one after the file has been published and its folder removed.
pub(super) struct Tentative {
    segment: Option<Segment>,
    folder: PathBuf,
}

impl Tentative {
    pub fn create(target: &Target) -> Result<Self> {
        let create = || target.create_folder().and_then(|()| Segment::create(&target.folder));
        // Another may remove the folder between the two.
        let segment = create().or_else(|_| create())?;
        Ok(Self { segment: Some(segment), folder: target.folder.clone() })
    }

    pub fn keep(mut self) -> Option<Segment> {
        self.segment.take()
    }
}

impl Drop for Tentative {
    fn drop(&mut self) {
        if let Some(Segment { name, .. }) = self.segment.take() {
            drop(
                fs::remove_file(self.folder.join(name)).and_then(|()| fs::remove_dir(&self.folder)),
            );
        }
    }
}

impl Piece {
    pub fn open(&self, folder: &Path) -> Result<Take<File>> {
        let path = folder.join(&self.segment);
        let open = || {
            let mut file = File::open(&path)?;
            ensure!(file.metadata()?.len() >= self.end, "it is shorter than what was committed");
            file.seek(SeekFrom::Start(self.start))?;
            Ok(file.take(self.end - self.start))
        };
        open().with_context(|| {
            format!(
                "cannot read {}, a part of the output. Every node must see that folder; if it was deleted, \
                 start afresh with `--again`",
                path.display()
            )
        })
    }
}

/// Makes the names in a folder durable. Only Unix can open a folder for that, or needs to.
pub(super) fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}
