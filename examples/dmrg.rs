//! Two-site DMRG: the ground state of the open spin-1/2 Heisenberg chain, the sum of S·S over
//! neighbours. `docs/dmrg.md` walks through it.
//!
//! `cargo run --release --example dmrg --features linalg -- --sites 32 --bond 128`

use common::{Outcome, best_device};
use cutensor::prelude::*;
use cutensor::{Absorb, Result, Svd, axpy, contract_all, dot, eigh, norm, scale};
use ndarray::{Array2, Array4, array, s};

/// The most vectors in one Lanczos run. A few are enough, as the next sweep goes on from there.
const KRYLOV: usize = 8;
const MAX_SWEEPS: usize = 30;

fn main() -> Outcome {
    let (sites, bond) = common::sites_and_bond(12, 64)?;
    let device = best_device();
    let neel = (0..sites).map(|site| {
        let spin = if site % 2 == 0 { vec![1.0, 0.0] } else { vec![0.0, 1.0] };
        device.from_vec("asb", [1, 2, 1], spin)
    });
    let mut chain = Chain::new(neel.collect::<Result<_>>()?)?;

    let mut energy = f64::INFINITY;
    for sweep in 1..=MAX_SWEEPS {
        let (lower, discarded) = chain.sweep(bond)?;
        println!("sweep {sweep}: {lower:.12}, discarding at most {discarded:.1e}");
        if std::mem::replace(&mut energy, lower) - lower < 1e-11 {
            break;
        }
    }
    println!("energy {energy:.12}");
    Ok(())
}

/// A matrix product state. Lower-case modes belong to the ket, and upper-case ones to the bra.
#[derive(Debug)]
pub struct Chain {
    /// Each is `asb`: the left bond, the spin and the right bond.
    states: Vec<Tensor<f64>>,
    /// The same at every site: `wvSs`.
    operator: Tensor<f64>,
    /// The chain left of the active pair, contracted up to each bond: `Awa`.
    lefts: Vec<Tensor<f64>>,
    /// Likewise from the right end: `Cuc`.
    rights: Vec<Tensor<f64>>,
}

impl Chain {
    /// All but the first of `states` are isometries towards the right.
    pub fn new(states: Vec<Tensor<f64>>) -> Result<Self> {
        let device = states[0].device().clone();
        let mut chain = Self {
            operator: device.tensor("wvSs", &heisenberg_operator())?,
            lefts: vec![device.from_vec("Awa", [1, 5, 1], vec![1.0, 0.0, 0.0, 0.0, 0.0])?],
            rights: vec![device.from_vec("Cuc", [1, 5, 1], vec![0.0, 0.0, 0.0, 0.0, 1.0])?],
            states,
        };
        (2..chain.states.len()).rev().try_for_each(|site| chain.push_right(site))?;
        Ok(chain)
    }

    /// Goes to the right end and back. Returns the energy and the largest discarded weight.
    pub fn sweep(&mut self, bond: usize) -> Result<(f64, f64)> {
        let last = self.states.len() - 2;
        let mut discarded = 0.0_f64;
        for site in 0..last {
            discarded = discarded.max(self.optimise(site, bond, Absorb::Right)?.1);
            self.push_left(site)?;
            self.rights.pop();
        }
        for site in (1..=last).rev() {
            discarded = discarded.max(self.optimise(site, bond, Absorb::Left)?.1);
            self.push_right(site + 1)?;
            self.lefts.pop();
        }
        Ok((self.optimise(0, bond, Absorb::Left)?.0, discarded))
    }

    /// Lowers the energy by changing `site` and the next. Returns it and the discarded weight.
    fn optimise(&mut self, site: usize, bond: usize, side: Absorb) -> Result<(f64, f64)> {
        let (left, right) = (top(&self.lefts), top(&self.rights));
        let operators = [self.operator.at("wvSs"), self.operator.at("vuTt")];
        let hamiltonian = |theta: &Tensor<f64>| {
            let mut image =
                contract_all(&[left, theta, &operators[0], &operators[1], right], "ASTC")?;
            image.set_modes("astc").map(|()| image)
        };
        let pair = [self.states[site].at("asb"), self.states[site + 1].at("btc")];
        let guess = Contraction::new(&pair[0], &pair[1]).to_tensor("astc")?;
        let (energy, theta) = lanczos(hamiltonian, guess)?;

        let split = Svd::new(&theta, "as", 'b').max_extent(bond).relative_cutoff(1e-12);
        let mut split = split.normalize().absorb(side).run()?;
        split.vh.set_modes("asb")?;
        (self.states[site], self.states[site + 1]) = (split.u, split.vh);
        Ok((energy, split.discarded_weight))
    }

    fn push_left(&mut self, site: usize) -> Result<()> {
        let (ket, bra) = (self.states[site].at("asb"), self.states[site].at("ASB").conj());
        let mut next = contract_all(&[top(&self.lefts), &ket, &self.operator, &bra], "Bvb")?;
        next.set_modes("Awa").map(|()| self.lefts.push(next))
    }

    fn push_right(&mut self, site: usize) -> Result<()> {
        let (ket, bra) = (self.states[site].at("btc"), self.states[site].at("BTC").conj());
        let mut next =
            contract_all(&[top(&self.rights), &ket, &self.operator.at("vuTt"), &bra], "Bvb")?;
        next.set_modes("Cuc").map(|()| self.rights.push(next))
    }
}

fn top(environments: &[Tensor<f64>]) -> &Tensor<f64> {
    environments.last().expect("the end of the chain is never removed")
}

/// The lowest eigenvalue of `operator` in the Krylov space of `vector`, and its eigenvector.
fn lanczos(
    operator: impl Fn(&Tensor<f64>) -> Result<Tensor<f64>>,
    mut vector: Tensor<f64>,
) -> Result<(f64, Tensor<f64>)> {
    let mut basis: Vec<Tensor<f64>> = Vec::new();
    let mut projected = Array2::zeros((KRYLOV, KRYLOV));
    let mut length = norm(&vector)?;
    while basis.len() < KRYLOV && length > 1e-7 {
        scale(1.0 / length, &mut vector)?;
        let (newest, image) = (basis.len(), operator(&vector)?);
        basis.push(std::mem::replace(&mut vector, image));
        for (index, earlier) in basis.iter().enumerate().rev() {
            let overlap = dot(earlier, &vector)?;
            axpy(-overlap, earlier, &mut vector)?;
            (projected[(index, newest)], projected[(newest, index)]) = (overlap, overlap);
        }
        length = norm(&vector)?;
    }

    let projected = projected.slice(s![..basis.len(), ..basis.len()]);
    let (energies, vectors) = eigh(&projected.at("ij"), "i", "j", 'k')?;
    vector.fill(0.0)?;
    for (weight, direction) in vectors.view().index('k', 0)?.to_vec()?.into_iter().zip(&basis) {
        axpy(weight, direction, &mut vector)?;
    }
    Ok((energies.to_vec()?[0], vector))
}

/// S·S = (S⁺S⁻ + S⁻S⁺) / 2 + SᶻSᶻ, as a walk from state 0 to state 4 of a matrix product operator.
fn heisenberg_operator() -> Array4<f64> {
    let (up, z) = (array![[0.0, 1.0], [0.0, 0.0]], array![[0.5, 0.0], [0.0, -0.5]]);
    let (down, one) = (up.t().to_owned(), Array2::eye(2));
    let starts = [(0, 0, &one), (0, 1, &up), (0, 2, &down), (0, 3, &z)];
    let ends = [(1, 4, &(0.5 * &down)), (2, 4, &(0.5 * &up)), (3, 4, &z), (4, 4, &one)];
    let mut operator = Array4::zeros((5, 5, 2, 2));
    for (from, to, block) in starts.into_iter().chain(ends) {
        operator.slice_mut(s![from, to, .., ..]).assign(block);
    }
    operator
}
