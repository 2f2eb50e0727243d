//! Turns the committed pieces into the file, or the files. It may be repeated after a crash.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use rowcall_core::{Context, State, StepBuilder};
use serde::{Deserialize, Serialize};

use super::draft::{Draft, Finished};
use super::encoder::Encoder;
use super::runs::{few_runs, merge};
use super::segment::{Piece, Target, Written, sync_folder};
use crate::file::blocking;
use crate::file::control::Totals;
use crate::file::output::Output;

const MAX_SPLIT_FILES: usize = 10_000;

pub(super) fn check_file_count(files: usize) -> Result<()> {
    ensure!(
        files <= MAX_SPLIT_FILES,
        "the column to split by has more than {MAX_SPLIT_FILES} values"
    );
    Ok(())
}

/// What [`Output::publish`] has put in place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Published {
    /// The file, or one for each value that it was split by.
    pub files: Vec<PathBuf>,
    /// The records in them.
    pub records: u64,
    /// The cells that were given a leading `'`, since a spreadsheet would have run them as formulas.
    pub marked: u64,
}

impl Output {
    /// Puts the file in place. Call it in a transferable tasklet that follows the writing step, with that
    /// step's summed tally. The segments are removed once the tasklet has committed.
    pub async fn publish(&self, cx: &Context, written: Written) -> Result<Published> {
        let columns = written
            .target
            .as_ref()
            .map_or_else(|| self.columns_or(&[]), |target| target.columns.clone());
        let here = Target::new(self, columns, &cx.step_id().to_string())?;
        let target = written.target.clone().unwrap_or_else(|| here.clone());
        target.check_same(&here)?;
        let (output, folder) = (self.clone(), target.folder.clone());
        let has_segments = written.target.is_some();
        let failed = format!("cannot publish {}", target.path.display());
        let published =
            blocking(move || output.assemble(&target, &written)).await.context(failed)?;
        // With no records there are no segments that a repeat would need, and no tally names the folder.
        if has_segments {
            cx.after_commit(move || remove(&folder));
        } else {
            tokio::task::spawn_blocking(move || remove(&folder)).await?;
        }
        if published.marked > 0 {
            tracing::warn!(
                "{}: {} cells that a spreadsheet would run as formulas now start with '; set `exact` if only programs read the file",
                self.path.display(),
                published.marked
            );
        }
        Ok(published)
    }

    fn assemble(&self, target: &Target, written: &Written) -> Result<Published> {
        // A node that was frozen while another published must not make the folder anew.
        match written.pieces.first() {
            Some(piece) => drop(piece.open(&target.folder)?),
            None => target.create_folder()?,
        }
        let folder = &target.folder;
        let mut encoder = Encoder::new(self, target.columns.clone())?;
        let finished = if self.options.split_by.is_some() {
            self.split(target, &few_runs(folder, &written.pieces)?, &mut encoder)?
        } else {
            let mut draft =
                Draft::begin(folder, target.path.clone(), &mut encoder, &written.totals)?;
            if self.is_sorted() {
                merge(folder, &few_runs(folder, &written.pieces)?, |entry| {
                    Ok(draft.push(entry.record)?)
                })?;
            } else {
                for piece in &written.pieces {
                    draft.push_all(piece.open(folder)?)?;
                }
            }
            vec![draft.finish()?]
        };
        let files = finished.into_iter().map(Finished::rename).collect::<Result<_, _>>()?;
        folder.parent().map_or(Ok(()), sync_folder)?;
        Ok(Published { files, records: written.records(), marked: written.marked + encoder.marked })
    }

    /// The runs are sorted by file, so only one is open at a time. Totals may stand at the top of each,
    /// which takes a first pass.
    fn split(
        &self,
        target: &Target,
        runs: &[Piece],
        encoder: &mut Encoder,
    ) -> Result<Vec<Finished>> {
        let folder = &target.folder;
        let mut groups: BTreeMap<Vec<u8>, Totals> = BTreeMap::new();
        merge(folder, runs, |entry| {
            let share = match entry.totals {
                [] => Totals { count: 1, sums: Vec::new() },
                json => serde_json::from_slice(json)?,
            };
            groups.entry(entry.group.to_owned()).or_default().add(&share)?;
            check_file_count(groups.len())
        })?;
        check_case(target, groups.keys())?;
        let mut finished = Vec::new();
        let mut current: Option<(Vec<u8>, Draft)> = None;
        merge(folder, runs, |entry| {
            if let Some((_, draft)) = current.take_if(|(group, _)| group != entry.group) {
                finished.push(draft.finish()?);
            }
            if current.is_none() {
                let name = self.file_name()?.replace('*', str::from_utf8(entry.group)?);
                let totals = groups.remove(entry.group).unwrap_or_default();
                current = Some((
                    entry.group.to_owned(),
                    Draft::begin(folder, target.path.with_file_name(name), encoder, &totals)?,
                ));
            }
            Ok(current.iter_mut().try_for_each(|(_, draft)| draft.push(entry.record))?)
        })?;
        finished.extend(current.map(|(_, draft)| draft.finish()).transpose()?);
        Ok(finished)
    }
}

impl Written {
    /// Makes `step`, which must follow the one that publishes, remove the segments. Publishing does so
    /// too, but not if its node dies, or loses the database's reply, just as it commits.
    pub fn tidy<P: State>(
        step: StepBuilder<'_, P>,
        written: rowcall_core::Output<Self>,
    ) -> rowcall_core::Output<()> {
        step.task(move |cx| async move {
            if let Some(target) = cx.output_if_run(written)?.and_then(|written| written.target) {
                tokio::task::spawn_blocking(move || remove(&target.folder)).await?;
            }
            Ok(())
        })
    }
}

/// The file is in place by now, so a failure here fails no job.
fn remove(folder: &Path) {
    if let Err(error) = fs::remove_dir_all(folder)
        && error.kind() != ErrorKind::NotFound
    {
        tracing::warn!(
            "{} is no longer needed, but could not be removed: {error}",
            folder.display()
        );
    }
}

/// Where names ignore letter case, the file for `eu` would replace the one for `EU`.
fn check_case<'a>(target: &Target, groups: impl Iterator<Item = &'a Vec<u8>>) -> Result<()> {
    let mut seen = HashSet::new();
    let mut names = groups.map(|group| String::from_utf8_lossy(group).to_lowercase());
    let Some(twice) = names.find(|name| !seen.insert(name.clone())) else { return Ok(()) };
    File::create(target.folder.join("case"))?;
    ensure!(
        !target.folder.join("CASE").exists(),
        "two values to split by are {twice:?} but for letter case, which this file system ignores"
    );
    Ok(())
}
