//! A two-site gate, and the SVD that parts the sites again.

use std::marker::PhantomData;

use super::SvdFactors;
use super::array::Array;
use super::options::{Options, SvdOptions, builder, svd_options};
use super::partition::{Dealer, Group, unused_modes};
use super::qr::RawQr;
use super::truncated::{RawSvd, Truncated};
use crate::api::gradient::{is_recorded, rules};
use crate::api::tensor::Marker;
use crate::call::Call;
use crate::lower::operand::{RawTensor, RawView, Slot};
use crate::{AsView, Error, IntoModes, Mode, Number, Operand, Result, TensorDescriptor};

/// Applies a gate to two tensors that share a bond, and splits them again by a truncated SVD.
///
/// In the result, `u` has the modes of the left tensor and `vh` those of the right, in their order.
/// Of block-sparse tensors, `u` is neutral and the bond leaves it, as after any SVD.
///
/// ```
/// use cutensor::prelude::*;
/// use cutensor::{Absorb, GateSplit};
///
/// let device = Device::best();
/// let plus = device.from_vec("asb", [1, 2, 1], vec![0.5_f64.sqrt(); 2])?;
/// let zero = device.from_vec("btc", [1, 2, 1], vec![1.0, 0.0])?;
/// let cnot = [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 0, 1, 0].map(f64::from);
/// let cnot = device.from_vec("STst", [2; 4], cnot.to_vec())?;
/// let bell = GateSplit::new(&cnot, "st", &plus, &zero).absorb(Absorb::Both).run()?;
/// assert_eq!(bell.u.shape(), [1, 2, 2]);
/// # Ok::<(), cutensor::Error>(())
/// ```
#[must_use = "a builder does nothing until `run`"]
pub struct GateSplit<'a, T, K = TensorDescriptor> {
    raw: RawGateSplit<'a>,
    types: Marker<T, K>,
}

builder!(GateSplit);

impl<'a, T: Number, K> GateSplit<'a, T, K> {
    /// The gate acts on two `modes`, one of `left` and then one of `right`. Its four axes go by
    /// position: the two outputs, then the two inputs. A dense gate may also be the matrix of those.
    pub fn new(
        gate: &'a impl Operand<T, K>,
        modes: impl IntoModes,
        left: &'a impl AsView<T, K>,
        right: &'a impl AsView<T, K>,
    ) -> Self {
        let (modes, sites) =
            (modes.to_modes().to_vec(), [left.slot(), right.slot()].map(RawView::whole));
        let (gate, (options, svd)) = (gate.positional().raw, Default::default());
        Self {
            raw: RawGateSplit { gate, modes, sites, is_reduced: false, options, svd },
            types: PhantomData,
        }
    }

    /// First splits the modes that take no part off each tensor, by QR.
    ///
    /// The SVD is then far smaller where those modes are many, as in a PEPS. The result is the same
    /// but for its signs, and for values of 0 that it may lack. Tensors on a gradient tape stay whole.
    pub fn reduced(mut self) -> Self {
        self.raw.is_reduced = true;
        self
    }

    svd_options!();

    /// Computes the new tensors, on the device of the old.
    ///
    /// # Errors
    ///
    /// If the tensors do not share exactly one mode beside the batch, or the gate does not fit its
    /// modes; and as for [`Svd::run`](crate::Svd::run).
    pub fn run(&self) -> Result<SvdFactors<T, K>> {
        self.raw.run().map(SvdFactors::new)
    }
}

#[derive(Clone, Debug)]
struct RawGateSplit<'a> {
    gate: RawView<'a>,
    modes: Vec<Mode>,
    sites: [RawView<'a>; 2],
    is_reduced: bool,
    options: Options,
    svd: SvdOptions,
}

/// The modes of one of the two tensors.
struct Site {
    batch: Group,
    /// Those that take no part.
    outer: Group,
    physical: Group,
    bond: Group,
}

impl RawGateSplit<'_> {
    fn run(&self) -> Result<([RawTensor; 2], Truncated)> {
        let (tensors, sites) = (self.sites.each_ref().map(RawView::slot), self.sites()?);
        let (batch, bond, [s, t]) =
            (&self.options.batch, sites[0].bond.modes[0], [self.modes[0], self.modes[1]]);
        let subject =
            &|| format!("the product of the gate, {} and {}", tensors[0].name(), tensors[1].name());
        let [new_s, new_t, inner @ ..] = unused_modes::<4>(&tensors);
        let reshaped = self.reshaped_gate(sites.each_ref().map(|site| site.physical.len()))?;
        let gate = reshaped.as_ref().map_or(self.gate.slot(), RawTensor::slot);

        // QR has no gradient where a site lacks full rank, although the result has one.
        let is_reduced = self.is_reduced && !is_recorded(tensors);
        // Each site is an isometry times a core, or is its own core.
        let split = |side: usize| {
            let Site { outer, physical, bond, .. } = &sites[side];
            let pays = is_reduced && outer.len() > physical.len().saturating_mul(bond.len());
            let (a, rows, options) =
                (self.sites[side].clone(), outer.modes.clone(), self.options.clone());
            pays.then(|| RawQr { a, rows, bond: inner[side], options }.run(subject)).transpose()
        };
        let splits = [split(0)?, split(1)?];
        let cores = [0, 1]
            .map(|side| splits[side].as_ref().map_or(tensors[side], |([_, core], _)| core.slot()));
        let [rows, columns] = cores.map(|core| {
            Vec::from_iter(
                core.modes().iter().copied().filter(|mode| *mode != bond && !batch.contains(mode)),
            )
        });
        let modes = [&batch[..], &rows, &columns].concat();
        let outputs = modes.iter().map(|&it| {
            if it == s {
                new_s
            } else if it == t {
                new_t
            } else {
                it
            }
        });
        let pair = product(cores[0], cores[1], &modes)?;
        let theta =
            product(gate.at([new_s, new_t, s, t]).slot(), pair.slot(), &Vec::from_iter(outputs))?;

        let svd = RawSvd {
            a: theta.at(&modes),
            rows,
            bond,
            options: self.options.clone(),
            svd: self.svd,
            start: None,
        };
        let ([u, vh], mut truncated) = svd.record(subject)?;
        let mut restore = |side: usize, core: RawTensor| match &splits[side] {
            Some(([isometry, _], route)) => {
                truncated.route = truncated.route.clone().and(route.clone());
                product(isometry.slot(), core.slot(), tensors[side].modes())
            }
            None if core.slot().modes() == tensors[side].modes() => Ok(core),
            None => permuted(core.slot(), tensors[side].modes()),
        };
        Ok(([restore(0, u)?, restore(1, vh)?], truncated))
    }

    fn sites(&self) -> Result<[Site; 2]> {
        let tensors = self.sites.each_ref().map(RawView::slot);
        if self.modes.len() != 2 {
            let detail = format!("a gate split acts on 2 modes, not {}", self.modes.len());
            return Err(Error::InvalidArgument { detail });
        }
        let site = |side: usize| {
            let mut dealer = Dealer::new(tensors[side])?;
            let batch = dealer.take(&self.options.batch, "a batch")?;
            let bond = dealer.shared_with(tensors[1 - side]);
            if bond.modes.len() != 1 {
                let ([left, right], count) = (tensors.map(Slot::name), bond.modes.len());
                let detail = format!(
                    "{left} and {right} must share one mode as their bond, but share {count}"
                );
                return Err(Error::InvalidArgument { detail });
            }
            let physical =
                dealer.take(&self.modes[side..=side], ["the left site", "the right site"][side])?;
            Ok(Site { batch, outer: dealer.rest(), physical, bond })
        };
        let (left, right) = (site(0)?, site(1)?);
        left.batch.check_matches(&right.batch, tensors)?;
        left.bond.check_matches(&right.bond, tensors)?;
        Ok([left, right])
    }

    /// A copy of the gate with four axes, if it is a matrix.
    fn reshaped_gate(&self, [s, t]: [usize; 2]) -> Result<Option<RawTensor>> {
        let (gate, shape) = (self.gate.slot(), self.gate.slot().extents());
        if shape == [s, t, s, t] {
            return Ok(None);
        } else if shape == [s.saturating_mul(t); 2] && gate.blocks.is_none() {
            return permuted(gate, gate.modes())?.reshaped("STst", &[s, t, s, t]).map(Some);
        }
        let detail =
            format!("a gate on modes of extents {s} and {t} cannot have the shape {shape:?}");
        Err(Error::Layout { detail })
    }
}

/// The contraction in full precision, which a tape records.
fn product(a: Slot<'_>, b: Slot<'_>, modes: &[Mode]) -> Result<RawTensor> {
    rules::call::to_tensor(&Call::contraction(a, b), modes, a.element)
}

/// A copy with these `modes`, which a tape records.
fn permuted(x: Slot<'_>, modes: &[Mode]) -> Result<RawTensor> {
    rules::call::to_tensor(&Call::copy(x), modes, x.element)
}
