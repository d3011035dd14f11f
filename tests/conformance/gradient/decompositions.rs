//! The rules of the decompositions, where the values are distinct.

use cutensor::prelude::*;
use cutensor::{
    Absorb, Complex64, Eigh, Gate, GateSplit, Qr, Result, Solve, Svd, SvdFactors, axpy,
    contract_all, eigh, least_squares, qr, singular_values, solve,
};
use cutensor_tests::{Outcome, Suite, Target};

use super::blocks::Maker;
use super::{Double, Kind, check};
use crate::linalg::everywhere;

pub fn register(suite: &mut Suite) {
    suite.on(&[Target::Cpu], "linalg::gradient::dense::f64", dense::<f64>);
    suite.on(&[Target::Cpu], "linalg::gradient::dense::c64", dense::<Complex64>);
    everywhere(suite, "gradient::batches", batches);
    for seed in 0..12 {
        suite.on(&[Target::Cpu], &format!("linalg::gradient::blocks::{seed}"), move |it| {
            blocks(it, seed)
        });
    }
}

/// U S Vᴴ, whichever has absorbed S.
pub fn product<T: Double, K>(
    mut f: SvdFactors<T, K>,
    absorb: Option<Absorb>,
    modes: &[Mode],
) -> Result<Tensor<T, K>> {
    if absorb.is_none() {
        Gate::diagonal(&f.s, f.s.modes()).apply_to(&mut f.u)?;
    }
    contract_all(&[&f.u, &f.vh], modes)
}

/// The Hermitian part of an operator from the modes `AB` to `ab`, twice.
fn hermitian<T: Double, K: Kind>(x: &Tensor<T, K>) -> Result<Tensor<T, K>> {
    let mut h = x.try_clone()?;
    axpy(T::real_scalar(1.0), &K::adjoint(x)?, &mut h).map(|()| h)
}

/// `a` has the modes `abcd`, of which `rows` are two.
fn factorisations<T: Double, K: Kind>(a: &Tensor<T, K>, rows: &str) -> Outcome {
    for (absorb, extent) in [
        (None, 99),
        (None, 3),
        (Some(Absorb::Left), 2),
        (Some(Absorb::Right), 3),
        (Some(Absorb::Both), 2),
    ] {
        check(&[a], &|x| {
            let svd = Svd::new(&x[0], rows, 'k').max_extent(extent);
            let svd = absorb.map_or(svd.clone(), |side| svd.absorb(side).normalize());
            product(svd.run()?, absorb, a.modes())
        })?;
    }
    // Neither of these is unchanged by a rotation of the bond.
    check(&[a], &|x| {
        let mut f =
            Svd::new(&x[0], rows, 'k').max_extent(3).absorb(Absorb::Both).normalize().run()?;
        Gate::diagonal(&f.s.power(-2.0, 0.0)?, "k").apply_to(&mut f.vh)?;
        contract_all(&[&f.u, &f.vh], a.modes())
    })?;
    check(&[a], &|x| qr(&x[0], rows, 'k').map(|(q, _)| q))?;
    check(&[a], &|x| qr(&x[0], rows, 'k').map(|(_, r)| r))
}

/// `h` has the modes `abAB`, and `b` has `ab` and `s`.
fn operators<T: Double, K: Kind>(h: &Tensor<T, K>, b: &Tensor<T, K>) -> Outcome {
    for extent in [None, Some(3)] {
        check(&[h], &|x| {
            let h = hermitian(&x[0])?;
            let eigh = Eigh::new(&h, "ab", "AB", 'k');
            let system = extent.map_or(eigh.clone(), |it| eigh.max_extent(it)).run()?;
            let mut weighted = system.vectors.try_clone()?;
            let weights: Tensor<f64> =
                Permutation::new(&system.values).unary(Unary::Sin).to_tensor("k")?;
            Gate::diagonal(&weights, "k").apply_to(&mut weighted)?;
            contract_all(&[&weighted, &system.vectors.at("ABk").conj()], "abAB")
        })?;
    }
    check(&[h, b], &|x| solve(&x[0], &x[1]))
}

/// A gate on the modes `s` and `a` of the tensors `lbs` and `arb`.
fn gate_split<T: Double, K: Kind>([gate, left, right]: [&Tensor<T, K>; 3]) -> Outcome {
    let split = |gate: &Tensor<T, K>, left: &Tensor<T, K>, right: &Tensor<T, K>| {
        let split = GateSplit::new(gate, "sa", left, right).reduced().max_extent(3);
        product(
            split.absorb(Absorb::Both).run()?,
            Some(Absorb::Both),
            &['l', 's', 'a', 'r'].map(Mode::from),
        )
    };
    check(&[gate, left, right], &|x| split(&x[0], &x[1], &x[2]))?;
    // Constant tensors are still reduced.
    check(&[gate], &|x| split(&x[0], left, right))
}

fn dense<T: Double>(device: &Device) -> Outcome {
    for shape in [[3, 2, 2, 2], [2, 2, 2, 2], [2, 3, 2, 3]] {
        let a = device.random::<T>("abcd", shape, 1)?;
        factorisations(&a, "ca")?;
        check(&[&a], &|x| Permutation::new(&singular_values(&x[0], "ab", 'k')?).to_tensor("k"))?;
        let b = device.random::<T>("sca", [2, shape[2], shape[0]], 2)?;
        check(&[&a, &b], &|x| least_squares(&x[0], &x[1]))?;
    }
    let sites = [device.random::<T>("lbs", [7, 2, 2], 5)?, device.random("arb", [3, 4, 2], 6)?];
    for gate in [device.random("SAsa", [2, 3, 2, 3], 7)?, device.random("oi", [6, 6], 8)?] {
        gate_split([&gate, &sites[0], &sites[1]])?;
    }
    let h = device.random::<T>("abAB", [2, 3, 2, 3], 3)?;
    check(&[&h], &|x| {
        Permutation::new(&eigh(&hermitian(&x[0])?, "ab", "AB", 'k')?.0).to_tensor("k")
    })?;
    operators(&h, &device.random("bsa", [3, 2, 2], 4)?)
}

fn batches(device: &Device) -> Outcome {
    let a = device.random::<Complex64>("inj", [4, 2, 3], 0)?;
    check(&[&a], &|x| {
        product(
            Svd::new(&x[0], "i", 'k').batch("n").max_extent(2).normalize().run()?,
            None,
            a.modes(),
        )
    })?;
    check(&[&a], &|x| Ok(Qr::new(&x[0], "i", 'k').batch("n").run()?.q))?;
    let b = device.random::<Complex64>("ni", [2, 3], 1)?;
    check(&[&a, &b], &|x| Ok(Solve::new(&x[0].view().slice('i', 1..)?, &x[1]).batch("n").run()?.x))
}

fn blocks(device: &Device, seed: u64) -> Outcome {
    let a = Maker::new(device, seed).any("abcd")?;
    factorisations(&a, "ca")?;
    let b = Maker::new(device, seed).any("abs")?;
    check(&[&a, &b], &|x| least_squares(&x[0], &x[1]))?;
    // The rule relies on this, for an odd matrix too.
    let reached = contract_all(&[&a, &least_squares(&a, &b)?], "abs")?;
    let mut residual = contract_all(&[&a, &least_squares(&a, &reached)?], "abs")?;
    axpy(-1.0, &reached, &mut residual)?;
    assert!(cutensor::norm(&residual)? < 1e-10, "A X is not B");
    let mut maker = Maker::new(device, seed);
    let (left, right) = (maker.any("lbs")?, maker.any("arb")?);
    gate_split([&Maker::new(device, seed).any("saSA")?, &left, &right])?;
    operators(&Maker::new(device, seed).with_parity("abAB", 0)?, &b)
}
