//! Ranges of whole numbers.

use std::ops::RangeInclusive;

use anyhow::ensure;
use rowcall_core::{Context, Partition, Partitioner, StepResult, async_trait};
use serde::{Deserialize, Serialize};

use super::{PARTITIONS_PER_SLOT, check_count};

/// The numbers from `lo` to `hi`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Range {
    /// The first.
    pub lo: i64,
    /// The last.
    pub hi: i64,
}

impl Range {
    pub(crate) fn len(self) -> u128 {
        (i128::from(self.hi) - i128::from(self.lo) + 1).max(0).unsigned_abs()
    }

    /// At most `parts` ranges whose lengths differ by no more than one.
    pub(crate) fn cut(self, parts: u64) -> Vec<Self> {
        let parts = self.len().min(parts.into());
        let start = |part: u128| i128::from(self.lo) + (self.len() * part / parts) as i128;
        (0..parts).map(|n| Self { lo: start(n) as i64, hi: (start(n + 1) - 1) as i64 }).collect()
    }
}

impl IntoIterator for Range {
    type Item = i64;
    type IntoIter = RangeInclusive<i64>;

    fn into_iter(self) -> Self::IntoIter {
        self.lo..=self.hi
    }
}

/// How many ranges to make.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Share {
    #[default]
    ByCluster,
    Count(u64),
    Size(u64),
}

impl Share {
    /// At least as many as keep each to `most` items, if the cluster decides.
    pub fn count(self, cx: &Context, items: u128, most: u128) -> StepResult<u64> {
        let count = match self {
            Self::ByCluster => {
                items.div_ceil(most).max(cx.slots() as u128 * u128::from(PARTITIONS_PER_SLOT))
            }
            Self::Count(count) => count.into(),
            Self::Size(0) => anyhow::bail!("the size of a range must be at least 1"),
            Self::Size(size) => items.div_ceil(size.into()).max(1),
        };
        let count = u64::try_from(count.min(items.max(1))).unwrap_or(u64::MAX);
        check_count(count).map(|()| count)
    }
}

/// Splits plain numbers into [`Range`]s.
#[derive(Clone, Debug)]
pub struct Ranges(Plan);

#[derive(Clone, Debug)]
enum Plan {
    Even(Range, Share),
    Given(Vec<Range>),
}

impl Ranges {
    /// Even ranges: four for each slot of the cluster, unless told otherwise.
    pub fn of(numbers: RangeInclusive<i64>) -> Self {
        let (lo, hi) = numbers.into_inner();
        Self(Plan::Even(Range { lo, hi }, Share::ByCluster))
    }

    /// The ranges of a plan of your own, unless it has a gap or an overlap.
    pub fn planned(ranges: impl IntoIterator<Item = RangeInclusive<i64>>) -> StepResult<Self> {
        let range = |(lo, hi)| Range { lo, hi };
        let mut ranges: Vec<_> = ranges.into_iter().map(|r| range(r.into_inner())).collect();
        ranges.sort_by_key(|range| range.lo);
        check_plan(&ranges).map(|()| Self(Plan::Given(ranges)))
    }

    /// Makes this many even ranges, or one for each number if there are fewer.
    pub fn count(self, ranges: u64) -> Self {
        self.shared(Share::Count(ranges))
    }

    /// Makes even ranges of at most this many numbers.
    pub fn size(self, numbers: u64) -> Self {
        self.shared(Share::Size(numbers))
    }

    fn shared(self, share: Share) -> Self {
        match self.0 {
            Plan::Even(whole, _) => Self(Plan::Even(whole, share)),
            Plan::Given(_) => self,
        }
    }
}

#[async_trait]
impl Partitioner for Ranges {
    type Part = Range;

    const CHECKS_RESTART: bool = false;

    async fn split(self, cx: &Context) -> StepResult<Vec<Partition<Range>>> {
        checked(match self.0 {
            Plan::Even(whole, share) => whole.cut(share.count(cx, whole.len(), u128::MAX)?),
            Plan::Given(ranges) => ranges,
        })
    }
}

pub(super) fn checked(ranges: Vec<Range>) -> StepResult<Vec<Partition<Range>>> {
    check_plan(&ranges)?;
    Ok(ranges.into_iter().map(Partition::new).collect())
}

fn check_plan(ranges: &[Range]) -> StepResult<()> {
    for Range { lo, hi } in ranges {
        ensure!(lo <= hi, "the range from {lo} to {hi} ends before it starts");
    }
    for (first, next) in ranges.iter().zip(ranges.iter().skip(1)) {
        let (end, start) = (first.hi, next.lo);
        ensure!(
            end < start,
            "the ranges overlap: one ends at {end}, and the next starts at {start}"
        );
        ensure!(
            end + 1 == start,
            "the ranges leave a gap: one ends at {end}, and the next starts at {start}"
        );
    }
    Ok(())
}
