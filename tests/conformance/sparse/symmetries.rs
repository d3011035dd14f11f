//! Which blocks a symmetry allows.

use cutensor::sparse::{BlockDescriptor, Charge, Direction, Sections};
use cutensor_tests::{Outcome, Suite, Symmetry, Target, assert_refused};
use fastrand::Rng;

pub fn register(suite: &mut Suite) {
    suite.on(&[Target::Cpu], "sparse::symmetries::by_the_definition", |_| by_the_definition());
    suite.on(&[Target::Cpu], "sparse::symmetries::few_among_very_many", |_| few_among_very_many());
}

fn by_the_definition() -> Outcome {
    let groups: [(Symmetry, &[i64]); 3] =
        [(Symmetry::U1, &[0]), (Symmetry::Z3, &[3]), (Symmetry::U1Z2, &[0, 2])];
    for (seed, (symmetry, moduli)) in (0..60).zip(groups.into_iter().cycle()) {
        let rng = &mut Rng::with_seed(seed);
        let modes = &"abcd"[..rng.usize(1..=4)];
        let sections: Vec<_> = modes.chars().map(|_| symmetry.sections(2, rng)).collect();
        let total = symmetry.charge(rng);
        let conserves = |block: &Vec<usize>| {
            total.values().zip(moduli).enumerate().all(|(factor, (total, &modulus))| {
                let flow = |(mode, &at): (&Sections, &usize)| {
                    let sign = if mode.direction() == Some(Direction::In) { 1 } else { -1 };
                    sign * mode.charges()[at].values().nth(factor).unwrap()
                };
                let excess = sections.iter().zip(block).map(flow).sum::<i64>() - total;
                excess.checked_rem(modulus).unwrap_or(excess) == 0
            })
        };
        let counts: Vec<_> = sections.iter().map(|mode| mode.extents().len()).collect();
        let all = ndarray::indices(counts)
            .into_iter()
            .map(|it| ndarray::Dimension::as_array_view(&it).to_vec());
        let allowed = BlockDescriptor::symmetric(modes, &sections, total.clone())?;
        assert_eq!(
            Vec::from_iter(allowed.blocks()),
            Vec::from_iter(all.filter(conserves)),
            "{allowed:?}"
        );
        assert_eq!(*allowed.charge(), total);
    }
    Ok(())
}

fn few_among_very_many() -> Outcome {
    let site = Sections::charged(Direction::In, [(Charge::u1(0), 1), (Charge::u1(1), 1)]);
    let (modes, sites) = (Vec::from_iter(0..64), vec![site; 64]);
    assert_eq!(
        BlockDescriptor::symmetric(&modes, &sites, Charge::u1(2))?.blocks().len(),
        64 * 63 / 2
    );
    assert_eq!(BlockDescriptor::symmetric(&modes, &sites, Charge::u1(65))?.blocks().len(), 0);
    assert_refused(
        BlockDescriptor::symmetric(&modes, &sites, Charge::u1(32)),
        "over 16777216 blocks",
    );

    let ladder = Sections::charged(Direction::In, (0..20_000).map(|it| (Charge::u1(it), 1)));
    let raising =
        BlockDescriptor::symmetric("ij", &[ladder.clone(), ladder.dual()], Charge::u1(1))?;
    assert_eq!(raising.blocks().len(), 19_999);
    Ok(())
}
