//! SVD, `eigh` and QR on a gradient tape. Each function is the plain one unless its operand is recorded.

use cutensor_linalg::rules::epsilon;

use super::context::Subject;
use super::eigh::RawEigh;
use super::options::SvdOptions;
use super::partition::Partition;
use super::qr::RawQr;
use super::selection::VALUE_NOISE;
use super::solve::solve_erased;
use super::truncated::{RawSvd, Truncated};
use super::truncation::{Truncation, Values};
use super::{Absorb, Route};
use crate::Result;
use crate::api::gradient::rules::linalg::{Options, Spectral, qr};
use crate::api::gradient::{Pullback, Step, is_recorded};
use crate::call::transfer;
use crate::lower::operand::{RawTensor, RawView, Slot};

/// All of U, the values and any Vᴴ, and how they were truncated. `None` if there are no values.
type Whole<const COUNT: usize> = Option<([RawTensor; COUNT], Spectral)>;

/// A truncated SVD, with what its rule needs.
pub(super) struct WholeSvd {
    pub factors: [RawTensor; 2],
    pub truncated: Truncated,
    pub whole: Whole<3>,
}

impl SvdOptions {
    pub(super) fn for_rule(&self) -> Options {
        let powers = match self.absorb {
            None => [0.0, 0.0],
            Some(Absorb::Left) => [1.0, 0.0],
            Some(Absorb::Right) => [0.0, 1.0],
            Some(Absorb::Both) => [0.5, 0.5],
        };
        Options { powers, normalize: self.normalize, is_hermitian: false }
    }
}

impl RawSvd<'_> {
    pub(super) fn record(&self, subject: Subject<'_>) -> Result<([RawTensor; 2], Truncated)> {
        let a = self.a.slot();
        if !is_recorded([a]) {
            return self.factors(subject);
        }
        let WholeSvd { factors, truncated, whole } = self.whole(subject)?;
        let Some(([u, _, vh], spectral)) = whole else { return Ok((factors, truncated)) };
        let outputs = [factors[0].slot(), truncated.s.slot(), factors[1].slot()];
        Step::begin(&[a], None, |_| false)?.produce_all(
            &outputs,
            move |pullback: &mut Pullback<'_>| {
                let cotangents = std::mem::take(&mut pullback.cotangents);
                let cotangents = [0, 1, 2].map(|it| cotangents[it].as_ref().map(RawTensor::slot));
                let gradient =
                    spectral.pull([u.slot(), vh.slot()], cotangents, pullback.magnitude())?;
                pullback.give(0, || Ok(gradient))
            },
        )?;
        Ok((factors, truncated))
    }

    pub(super) fn record_values(&self) -> Result<Truncated> {
        let a = self.a.slot();
        if is_recorded([a]) { Ok(self.record(&|| a.name())?.1) } else { self.values() }
    }

    /// The fast methods find no discarded vectors, so this is always the full one.
    pub(super) fn whole(&self, subject: Subject<'_>) -> Result<WholeSvd> {
        let (a, rules) = (self.a.slot().detached(), self.svd.truncation);
        rules.check()?;
        let truncation = Truncation { min_extent: rules.min_extent, ..Truncation::default() };
        let plain = RawSvd { a: RawView::whole(a), ..self.clone() };
        let full = RawSvd {
            svd: SvdOptions { truncation, ..SvdOptions::default() },
            start: None,
            ..plain.clone()
        };
        let ([u, vh], mut truncated) = full.factors(subject)?;
        if truncated.s.descriptor.is_empty() {
            let (factors, truncated) = plain.factors(subject)?;
            return Ok(WholeSvd { factors, truncated, whole: None });
        }
        let (batch_rank, options) = (self.options.batch.len(), self.svd.for_rule());
        let (spectral, s) =
            truncate([a, u.slot()], batch_rank, options, Some(rules), &mut truncated)?;
        let factors = [spectral.factor(0, u.slot())?, spectral.factor(1, vh.slot())?];
        Ok(WholeSvd { factors, truncated, whole: Some(([u, s, vh], spectral)) })
    }
}

/// Applies `rules` to the whole decomposition of `a` that has the vectors `u` and the values in `result`.
/// Also returns all those values, as `result` is left with the kept ones.
fn truncate(
    [a, u]: [Slot<'_>; 2],
    batch_rank: usize,
    options: Options,
    rules: Option<Truncation>,
    result: &mut Truncated,
) -> Result<(Spectral, RawTensor)> {
    let Truncated { s, discarded_weight, splits_multiplet, .. } = result;
    let spectral = Spectral::new([a, u, s.slot()], batch_rank, options, &mut |members| {
        let values = members.iter().map(|descending| Values {
            descending,
            unlisted: 0.0,
            noise: VALUE_NOISE * epsilon(a.element) * descending[0],
        });
        let (rules, values) = (rules?, Vec::from_iter(values));
        let extent = rules.common_extent(&values)?;
        *discarded_weight =
            values.iter().map(|it| it.discarded_weights()[extent]).fold(0.0, f64::max);
        *splits_multiplet = rules.splits_multiplet(&values, extent);
        Some(extent)
    })?;
    let all = std::mem::replace(s, spectral.values()?);
    Ok((spectral, all))
}

pub(super) type Eigenpairs = (RawTensor, Truncated, Partition);

impl RawEigh<'_> {
    pub(super) fn record(&self) -> Result<Eigenpairs> {
        if !is_recorded([self.h.slot()]) {
            return self.run();
        }
        let ((vectors, truncated, partition), whole) = self.whole()?;
        let Some(([u, _], spectral)) = whole else { return Ok((vectors, truncated, partition)) };
        let (outputs, columns) = ([vectors.slot(), truncated.s.slot()], self.columns.clone());
        let step = Step::begin(&[self.h.slot()], None, |_| false)?;
        step.produce_all(&outputs, move |pullback: &mut Pullback<'_>| {
            let cotangents = std::mem::take(&mut pullback.cotangents);
            let cotangents = [0, 1].map(|it| cotangents[it].as_ref().map(RawTensor::slot));
            let gradient =
                spectral.pull_hermitian(u.slot(), &columns, cotangents, pullback.magnitude())?;
            pullback.give(0, || Ok(gradient))
        })?;
        Ok((vectors, truncated, partition))
    }

    pub(super) fn whole(&self) -> Result<(Eigenpairs, Whole<2>)> {
        let (h, rules) = (self.h.slot().detached(), self.svd.truncation);
        rules.check()?;
        let plain = RawEigh { h: RawView::whole(h), ..self.clone() };
        let (u, mut truncated, partition) =
            RawEigh { svd: SvdOptions::default(), ..plain.clone() }.run()?;
        if truncated.s.descriptor.is_empty() {
            return Ok((plain.run()?, None));
        }
        let options = Options { is_hermitian: true, ..Options::default() };
        let (batch_rank, rules) =
            (self.options.batch.len(), Some(rules).filter(|it| !it.is_none()));
        let (spectral, values) =
            truncate([h, u.slot()], batch_rank, options, rules, &mut truncated)?;
        Ok(((spectral.factor(0, u.slot())?, truncated, partition), Some(([u, values], spectral))))
    }
}

impl RawQr<'_> {
    pub(super) fn record(&self) -> Result<([RawTensor; 2], Route)> {
        let a = self.a.slot();
        if !is_recorded([a]) {
            return self.run(&|| a.name());
        }
        let (factors, route) =
            RawQr { a: RawView::whole(a.detached()), ..self.clone() }.run(&|| a.name())?;
        if a.descriptor.is_empty() {
            return Ok((factors, route));
        }
        let copy = |factor: &RawTensor| transfer::duplicate(factor.slot(), a.place.device);
        let (q, r, options) = (copy(&factors[0])?, copy(&factors[1])?, self.options.clone());
        let outputs = factors.each_ref().map(RawTensor::slot);
        Step::begin(&[a], None, |_| false)?.produce_all(
            &outputs,
            move |pullback: &mut Pullback<'_>| {
                let cotangents = std::mem::take(&mut pullback.cotangents);
                let cotangents = [0, 1].map(|it| cotangents[it].as_ref().map(RawTensor::slot));
                let gradient =
                    pull_qr([q.slot(), r.slot()], cotangents, &options, pullback.magnitude())?;
                pullback.give(0, || Ok(gradient))
            },
        )?;
        Ok((factors, route))
    }
}

pub(super) fn pull_qr(
    factors: [Slot<'_>; 2],
    cotangents: [Option<Slot<'_>>; 2],
    options: &super::options::Options,
    magnitude: &mut f64,
) -> Result<RawTensor> {
    qr::pull(
        factors,
        cotangents,
        options.batch.len(),
        &|a, b| solve_erased(a, b, options),
        magnitude,
    )
}
