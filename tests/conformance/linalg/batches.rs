//! Each member of a batch gets what it would get alone.

use cutensor::prelude::*;
use cutensor::{Complex64, Eigh, Qr, Svd, SvdMethod, eigh, exp_hermitian, qr, scale};
use cutensor_tests::{Outcome, Suite};
use fastrand::Rng;

use super::everywhere;
use super::matrices::*;

pub fn register(suite: &mut Suite) {
    everywhere(suite, "batches::members", members);
    everywhere(suite, "batches::one_extent_for_all", one_extent_for_all);
}

fn members(device: &Device) -> Outcome {
    let (count, size) = if device.is_gpu() { (2, 11) } else { (7, 20) };
    let mut a = random(device, "izj", &[size, count, size], &mut Rng::with_seed(0))?;
    scale(1e-100, &mut a.view_mut().index('z', 1)?)?;
    let h = Elementwise::new(&a).then(Binary::Add, &a.at("jzi").conj()).to_tensor("izj")?;

    let triangular = Qr::new(&a, "i", 'k').batch("z").run()?;
    let system = Eigh::new(&h, "i", "j", 'k').batch("z").run()?;
    let exponential = system.exp(0.5)?;
    assert_eq!(
        [labels(&triangular.q), labels(&triangular.r), labels(&system.values)],
        ["zik", "zkj", "zk"]
    );
    let methods = [SvdMethod::Full, SvdMethod::Gram, SvdMethod::Randomized];
    let truncated =
        methods.map(|method| Svd::new(&a, "i", 'k').batch("z").max_extent(2).method(method).run());

    for index in 0..count {
        let assert_member =
            |all: &Tensor<Complex64>, alone| assert_same(&all.view().index('z', index)?, &alone);
        let (a, h) = (a.view().index('z', index)?, h.view().index('z', index)?);
        let (q, r) = qr(&a, "i", 'k')?;
        assert_member(&triangular.q, q)?;
        assert_member(&triangular.r, r)?;
        assert_member(&system.vectors, eigh(&h, "i", "j", 'k')?.1)?;
        assert_member(&exponential, exp_hermitian(&h, "i", "j", 0.5)?)?;
        for (all, method) in truncated.iter().zip(methods) {
            let (all, alone) =
                (all.as_ref()?, Svd::new(&a, "i", 'k').max_extent(2).method(method).run()?);
            assert_near(&read(&all.s.view().index('z', index)?)?, &read(&alone.s)?, 1e-13);
            assert_member(&all.u, alone.u)?;
            assert_member(&all.vh, alone.vh)?;
        }
    }
    Ok(())
}

fn one_extent_for_all(device: &Device) -> Outcome {
    let mut entries = vec![0.0; 18];
    (entries[0], entries[9], entries[13], entries[17]) = (5.0, 2.0, 2.0, 1.0);
    let a = device.from_vec("zij", [2, 3, 3], entries)?;
    let factors = Svd::new(&a, "i", 'k').batch("z").relative_cutoff(0.6).run()?;
    assert_values(&factors.s.to_vec()?, &[5.0, 0.0, 2.0, 2.0], 1e-14);
    assert_values(&[factors.discarded_weight], &[1.0 / 9.0], 1e-14);

    let none = Svd::new(&a.view().slice('z', ..0)?, "i", 'k').batch("z").max_extent(2).run()?;
    assert_eq!([none.u.shape(), none.vh.shape()], [[0, 3, 2], [0, 2, 3]]);
    Ok(())
}
