//! The truncated SVD of a tensor of either kind.

use cutensor_linalg::Routine;

use super::context::{Context, Subject};
use super::factors::Factors;
use super::low_rank::{self, Start};
use super::options::{Options, SvdOptions};
use super::partition::Partition;
use super::selection::Selection;
use super::unfolding::{Side, Unfolding};
use super::{Absorb, Route, SvdMethod};
use crate::lower::operand::{RawTensor, RawView};
use crate::{Error, Mode, Result};

#[derive(Clone, Debug)]
pub(super) struct RawSvd<'a> {
    pub a: RawView<'a>,
    pub rows: Vec<Mode>,
    pub bond: Mode,
    pub options: Options,
    pub svd: SvdOptions,
    /// An earlier U or Vᴴ.
    pub start: Option<RawView<'a>>,
}

/// The fields of a result that do not depend on the kind of tensor.
pub(super) struct Truncated {
    pub s: RawTensor,
    pub discarded_weight: f64,
    pub splits_multiplet: bool,
    pub route: Route,
}

impl Truncated {
    pub fn new(
        unfolding: &Unfolding<'_>,
        bond: Mode,
        kept: &Selection,
        route: Route,
    ) -> Result<Self> {
        let &Selection { discarded_weight, splits_multiplet, .. } = kept;
        let s = unfolding.values(bond, &kept.extents, &kept.values)?;
        Ok(Self { s, discarded_weight, splits_multiplet, route })
    }
}

impl RawSvd<'_> {
    /// U and Vᴴ, and the rest.
    pub fn factors(&self, subject: Subject<'_>) -> Result<([RawTensor; 2], Truncated)> {
        let unfolding = self.unfolding()?;
        let (Factors { task, left, right, route, .. }, kept) =
            self.truncate(Routine::Svd, &unfolding, subject)?;
        let fold = |side: Side, vectors: RawTensor| {
            let weights = match (self.svd.absorb, side) {
                (Some(Absorb::Both), _) => Some(kept.values.iter().map(|it| it.sqrt()).collect()),
                (Some(Absorb::Left), Side::Rows) | (Some(Absorb::Right), Side::Columns) => {
                    Some(kept.values.clone())
                }
                _ => None,
            };
            unfolding.fold(side, self.bond, (&task, vectors), &kept.extents, weights.as_deref())
        };
        let vectors = [fold(Side::Rows, left)?, fold(Side::Columns, right)?];
        Ok((vectors, Truncated::new(&unfolding, self.bond, &kept, route)?))
    }

    pub fn values(&self) -> Result<Truncated> {
        let unfolding = self.unfolding()?;
        let (factors, kept) =
            self.truncate(Routine::SingularValues, &unfolding, &|| self.a.slot().name())?;
        Truncated::new(&unfolding, self.bond, &kept, factors.route)
    }

    fn unfolding(&self) -> Result<Unfolding<'_>> {
        let (a, SvdOptions { truncation, method, precision, .. }) = (self.a.slot(), self.svd);
        let partition = Partition::new(a, &self.options.batch, &self.rows, self.bond)?;
        truncation.check()?;
        let detail = if let Some(precision) = precision.filter(|it| !it.applies_to(a.element)) {
            format!("precision {precision:?} does not apply to {}", a.element)
        } else if method != SvdMethod::Full && truncation.max_extent.is_none() {
            format!("SvdMethod::{method:?} needs a max_extent")
        } else if method != SvdMethod::Randomized && self.start.is_some() {
            format!("start_from is for SvdMethod::Randomized, not {method:?}")
        } else {
            return Unfolding::new(a, partition, truncation.min_extent);
        };
        Err(Error::InvalidArgument { detail })
    }

    fn truncate(
        &self,
        routine: Routine,
        unfolding: &Unfolding<'_>,
        subject: Subject<'_>,
    ) -> Result<(Factors, Selection)> {
        let (context, mut options) = (Context { engine: self.options.engine, subject }, self.svd);
        let start = self
            .start
            .as_ref()
            .map(|it| Start::new(it.slot(), unfolding, self.bond))
            .transpose()?;
        let mut is_redone = false;
        loop {
            let found =
                low_rank::approximate(routine, unfolding, &options, start.as_ref(), context)?;
            is_redone |= found.is_none();
            if let Some(mut found) = found
                && let Some(kept) = Selection::new(&options, found.listed(), unfolding)
            {
                found.factors.route.redone |= is_redone;
                return Ok((found.factors, kept));
            }
            options.method = SvdMethod::Full;
        }
    }
}
