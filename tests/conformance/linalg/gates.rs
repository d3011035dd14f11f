//! A gate split equals a contraction followed by an SVD.

use cutensor::prelude::*;
use cutensor::{Absorb, GateSplit, Svd};
use cutensor_tests::{Outcome, Suite};
use fastrand::Rng;

use super::everywhere;
use super::matrices::*;

pub fn register(suite: &mut Suite) {
    everywhere(suite, "gates::direct_and_reduced", direct_and_reduced);
}

fn direct_and_reduced(device: &Device) -> Outcome {
    let mut rng = Rng::with_seed(0);
    // As in a PEPS, with sites of different extents, a batch z, and the modes in no useful order.
    let left = random(device, "mazsb", &[2, 3, 2, 2, 3], &mut rng)?;
    let right = random(device, "ctmzd", &[2, 3, 2, 2, 4], &mut rng)?;
    let gate = random(device, "STst", &[2, 3, 2, 3], &mut rng)?;
    let matrix = gate.view().reshape("xy", [6, 6])?;

    let pair = Contraction::new(&left, &right).to_tensor("zabscdt")?;
    let theta = Contraction::new(&gate, &pair).to_tensor("zabScdT")?;
    let expected = Svd::new(&theta.at("zabscdt"), "abs", 'm')
        .batch("z")
        .max_extent(3)
        .absorb(Absorb::Left)
        .run()?;
    let product = Contraction::new(&expected.u, &expected.vh).to_tensor("zabscdt")?;

    let direct = GateSplit::new(&gate, "st", &left, &right);
    for split in [direct.clone(), direct.reduced(), GateSplit::new(&matrix, "st", &left, &right)] {
        let factors = split.batch("z").max_extent(3).absorb(Absorb::Left).run()?;
        assert_eq!(
            [labels(&factors.u), labels(&factors.s), labels(&factors.vh)],
            ["mazsb", "zm", "ctmzd"]
        );
        assert_values(&factors.s.to_vec()?, &expected.s.to_vec()?, 1e-13);
        assert_values(&[factors.discarded_weight], &[expected.discarded_weight], 1e-14);
        assert_same(&Contraction::new(&factors.u, &factors.vh).to_tensor("zabscdt")?, &product)?;
        let isometry = Permutation::<cutensor::Complex64>::new(&factors.vh.view().index('z', 1)?)
            .to_tensor("ctdm")?;
        assert_isometry(&read(&isometry)?, 1e-14);
    }
    Ok(())
}
