//! A truncated SVD or eigensystem as a function of the whole one, and its rule.
//!
//! The rule needs the discarded vectors too, so a recorded call factorises in full and truncates here.

use super::bond::Bond;
use super::pairs::Pairs;
use super::spectrum::{Side, Spectrum};
use super::{Algebra, Matrix, Rounding, add, adjoint};
use crate::api::gradient::rules::algebra::{twist_bras, unused};
use crate::call::{blocks, euclidean_norm};
use crate::lower::operand::{RawTensor, Slot};
use crate::{Mode, Result};

const SIDES: [Side; 2] = [Side::Left, Side::Right];

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Options {
    /// The outputs are U Sᵃ and Sᵇ Vᴴ for these powers.
    pub powers: [f64; 2],
    pub normalize: bool,
    /// Whether it is an eigensystem, for which Vᴴ is the inverse of U and no output.
    pub is_hermitian: bool,
}

/// What is kept of a whole decomposition, which is not empty.
#[derive(Debug)]
pub(crate) struct Spectral {
    options: Options,
    rounding: Rounding,
    spectra: Vec<Spectrum>,
    whole: Bond,
    kept: Bond,
    /// The label of the bond, and another for it.
    labels: [Mode; 2],
}

impl Spectral {
    /// `u` and `s` are the left vectors and the values of `a`, whose first `batch_rank` modes are the batch.
    /// `extent` gets the descending moduli of each matrix, and says how many to keep, or `None` for all.
    pub fn new(
        [a, u, s]: [Slot<'_>; 3],
        batch_rank: usize,
        options: Options,
        extent: &mut dyn FnMut(&[Vec<f64>]) -> Option<usize>,
    ) -> Result<Self> {
        let whole = Bond::of(u, batch_rank)?;
        let values = whole.values(Some(s))?;
        let members = || values.chunks(whole.sectors_per_member());
        let moduli = |sectors: &[Vec<f64>]| {
            let mut moduli = Vec::from_iter(sectors.iter().flatten().map(|value| value.abs()));
            moduli.sort_by(|x, y| y.total_cmp(x));
            moduli
        };
        let extent = extent(&Vec::from_iter(members().map(moduli)));
        let spectra = members().flat_map(|it| Spectrum::of_member(it, extent, options, u.element));
        let spectra = Vec::from_iter(spectra);
        let kept = whole.narrowed(spectra.iter().map(|spectrum| spectrum.kept).collect());
        let other = unused(&[a, u]).next().expect("tensors have finitely many modes");
        let labels = [u.modes()[u.modes().len() - 1], other];
        Ok(Self { options, rounding: Rounding::of(u.element), spectra, whole, kept, labels })
    }

    /// The kept values.
    pub fn values(&self) -> Result<RawTensor> {
        let values = self.spectra.iter().flat_map(|it| it.values[..it.kept].iter().copied());
        self.kept.vector(self.labels[0], values)
    }

    /// The output of a `side`, 0 for U and 1 for Vᴴ, from all its `vectors`.
    pub fn factor(&self, side: usize, vectors: Slot<'_>) -> Result<RawTensor> {
        self.kept_vectors(side, vectors, self.options.powers[side])
    }

    /// As [`pull`](Self::pull), for an eigensystem with the vectors `u` of an operator with the `columns`.
    pub fn pull_hermitian(
        &self,
        u: Slot<'_>,
        columns: &[Mode],
        [vectors, values]: [Option<Slot<'_>>; 2],
        magnitude: &mut f64,
    ) -> Result<RawTensor> {
        self.pull([u, self.inverse(u, columns)?.slot()], [vectors, values, None], magnitude)
    }

    /// The inverse of the eigenvectors `u`, with the batch, the bond and the `columns`.
    fn inverse(&self, u: Slot<'_>, columns: &[Mode]) -> Result<RawTensor> {
        let bond = self.labels[0];
        // Twisting the bras of U turns its conjugate into its inverse, but for the twist of the bond.
        let twisted = twist_bras(u)?;
        let twisted = twisted.as_ref().map_or(u, RawTensor::slot);
        let again = twisted.as_blocks().map(|it| blocks::twist(it, &[bond])).transpose()?;
        let rows = again.as_ref().map_or(twisted, RawTensor::slot);
        let rows = rows.at(&self.whole.modes(&[columns, &[bond]].concat()));
        rows.conj().permuted(&self.whole.modes(&[&[bond], columns].concat()))
    }

    /// The cotangent of the matrix, with the batch, the rows and the columns.
    ///
    /// `vectors` are all of U and Vᴴ. The `cotangents` are those of the left factor, the values and the
    /// right factor. `magnitude` is as for a tape's backward pass.
    pub fn pull(
        &self,
        vectors: [Slot<'_>; 2],
        [left, values, right]: [Option<Slot<'_>>; 3],
        magnitude: &mut f64,
    ) -> Result<RawTensor> {
        let (factors, bond) = ([left, right], self.labels[0]);
        let project =
            |side: usize| factors[side].map(|g| self.project(side, vectors[side], g)).transpose();
        let projections = [project(0)?, project(1)?];
        let lengths =
            [self.whole.lengths(vectors[0], bond)?, self.whole.lengths(vectors[1], bond)?];
        let is_long =
            |side: usize, sector: usize| lengths[side][sector] > self.whole.extents[sector];

        let mut sectors =
            self.pairs(&projections, values, &|it| !is_long(0, it) && !is_long(1, it))?;
        for (side, g) in factors.iter().enumerate() {
            let unit = sectors.iter().map(|it| it.unit_of(side)).fold(f64::INFINITY, f64::min);
            *magnitude = magnitude.max(g.map_or(Ok(0.0), euclidean_norm)? * unit);
        }
        let [mut columns, mut rows] = [Vec::new(), Vec::new()];
        for member in sectors.chunks_mut(self.whole.sectors_per_member()) {
            let size = member.iter().map(Pairs::size).fold(0.0, f64::max);
            *magnitude = magnitude.max(size);
            // Normalising takes away the derivative along the values themselves.
            let growth =
                if self.options.normalize { member.iter().map(Pairs::growth).sum() } else { 0.0 };
            for pairs in member {
                let spectrum = pairs.spectrum;
                pairs.values.iter_mut().zip(&spectrum.values).for_each(|(g, s)| *g -= growth * s);
                let [of_left, of_right] =
                    pairs.gradient(self.rounding.of_cotangent(size, *magnitude))?;
                columns.push(spectrum.out_of_basis(Side::Left, &of_left));
                rows.push(spectrum.out_of_basis(Side::Right, &of_right));
            }
        }

        // The gradient is X Vᴴ + U Y, over the kept vectors. Y is 0 unless V lacks some directions.
        let half = |side: usize, matrices: &[Matrix]| {
            let within = self.combine(side, vectors[side], &self.whole, matrices)?;
            let is_long = |sector| is_long(side, sector);
            match (factors[side], &projections[side]) {
                (Some(g), Some(projection)) if (0..self.spectra.len()).any(is_long) => {
                    add(within, 1.0, &self.outside(side, vectors[side], g, projection, &is_long)?)
                }
                _ => Ok(within),
            }
        };
        let (u, vh) = (vectors[0].modes(), vectors[1].modes());
        let modes = [&u[..u.len() - 1], &vh[self.whole.batch.rank() + 1..]].concat();
        let gradient =
            half(0, &columns)?.product(&self.kept_vectors(1, vectors[1], 0.0)?, &modes)?;
        let is_wide = (0..self.spectra.len()).any(|sector| is_long(1, sector));
        if !is_wide && self.kept.extents == self.whole.extents {
            return Ok(gradient);
        }
        let second = self.kept_vectors(0, vectors[0], 0.0)?.product(&half(1, &rows)?, &modes)?;
        add(gradient, 1.0, &second)
    }

    fn pairs(
        &self,
        [left, right]: &[Option<RawTensor>; 2],
        values: Option<Slot<'_>>,
        is_square: &dyn Fn(usize) -> bool,
    ) -> Result<Vec<Pairs<'_>>> {
        let of_left = self.whole.download(&self.kept, left.as_ref().map(RawTensor::slot))?;
        let of_right = self.kept.download(&self.whole, right.as_ref().map(RawTensor::slot))?;
        let all =
            of_left.into_iter().zip(&of_right).zip(self.kept.values(values)?).zip(&self.spectra);
        let pairs = all.enumerate().map(|(sector, (((p, q), own), spectrum))| Pairs {
            spectrum,
            options: self.options,
            rounding: self.rounding,
            vectors: [spectrum.in_basis(Side::Left, p), spectrum.in_basis(Side::Right, adjoint(q))],
            values: own,
            uses_vectors: left.is_some() || right.is_some(),
            uses_values: values.is_some(),
            is_square: is_square(sector),
        });
        Ok(pairs.collect())
    }

    fn kept_vectors(&self, side: usize, vectors: Slot<'_>, power: f64) -> Result<RawTensor> {
        let matrices = self.spectra.iter().map(|it| it.kept_vectors(SIDES[side], power));
        self.combine(side, vectors, &self.whole, &Vec::from_iter(matrices))
    }

    /// U M or Mᴴ Vᴴ, for `vectors` that have the bond `from`. M has a column for each kept value.
    fn combine(
        &self,
        side: usize,
        vectors: Slot<'_>,
        from: &Bond,
        m: &[Matrix],
    ) -> Result<RawTensor> {
        let [bond, other] = self.labels;
        let matrix = match side {
            0 => from.upload(&self.kept, [other, bond], m)?,
            _ => self.kept.upload(from, [bond, other], &Vec::from_iter(m.iter().map(adjoint)))?,
        };
        self.multiply(side, vectors, &matrix)
    }

    fn multiply(&self, side: usize, vectors: Slot<'_>, matrix: &RawTensor) -> Result<RawTensor> {
        let renamed = vectors.renamed(self.labels[0], self.labels[1]);
        match side {
            0 => renamed.product(matrix, vectors.modes()),
            _ => matrix.product(&renamed, vectors.modes()),
        }
    }

    /// Uᴴ G or G V.
    fn project(&self, side: usize, vectors: Slot<'_>, g: Slot<'_>) -> Result<RawTensor> {
        let ([bond, other], batch) = (self.labels, &self.whole);
        let renamed = vectors.renamed(bond, other);
        match side {
            0 => renamed.adjoint_times(&g, &batch.modes(&[other, bond])),
            _ => g.times_adjoint(&renamed, &batch.modes(&[bond, other])),
        }
    }

    /// The term of the part of `g` that is orthogonal to all the `vectors`, in the sectors that have room for one.
    fn outside(
        &self,
        side: usize,
        vectors: Slot<'_>,
        g: Slot<'_>,
        projection: &RawTensor,
        is_long: &dyn Fn(usize) -> bool,
    ) -> Result<RawTensor> {
        let within = self.multiply(side, vectors, projection)?;
        let orthogonal = add(g.permuted(g.modes())?, -1.0, &within)?;
        let weights = self.spectra.iter().enumerate().map(|(sector, it)| {
            let weight = |&value: &f64| match is_long(sector) {
                true => value.powf(self.options.powers[side] - 1.0) * it.factor,
                false => 0.0,
            };
            Matrix::from_diag(
                &it.values[..it.kept]
                    .iter()
                    .map(weight)
                    .map(Into::into)
                    .collect::<ndarray::Array1<_>>(),
            )
        });
        self.combine(side, orthogonal.slot(), &self.kept, &Vec::from_iter(weights))
    }
}
