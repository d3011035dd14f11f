//! Modes in any order, on any view.

use cutensor::prelude::*;
use cutensor::{Absorb, Complex64, Svd, eigh, exp_hermitian, qr};
use cutensor_tests::{Outcome, Suite, c64};
use fastrand::Rng;

use super::everywhere;
use super::matrices::*;

pub fn register(suite: &mut Suite) {
    everywhere(suite, "labels::any_view", any_view);
    everywhere(suite, "labels::operators", operators);
    everywhere(suite, "labels::exponentials", exponentials);
}

fn any_view(device: &Device) -> Outcome {
    let whole = random(device, "aibk", &[3, 5, 2, 3], &mut Rng::with_seed(0))?;
    let view = whole.view().step('i', 2)?.reverse('b')?.conj();
    for (rows, columns) in [("ka", "ib"), ("b", "aik"), ("", "aibk"), ("kbia", "")] {
        let (q, r) = qr(&view, rows, 'j')?;
        assert_eq!([labels(&q), labels(&r)], [format!("{rows}j"), format!("j{columns}")]);
        assert_same(&Contraction::new(&q, &r).to_tensor("aibk")?, &view)?;

        let factors = Svd::new(&view, rows, 'j').absorb(Absorb::Both).run()?;
        assert_eq!(
            [labels(&factors.u), labels(&factors.s), labels(&factors.vh)],
            [labels(&q), "j".to_owned(), labels(&r)]
        );
        assert_eq!(factors.s.device(), device);
        assert_same(&Contraction::new(&factors.u, &factors.vh).to_tensor("aibk")?, &view)?;
    }

    let diagonal = whole.at("aiba");
    let (q, r) = qr(&diagonal, "a", 7)?;
    assert_same(&diagonal, &Contraction::new(&q, &r).to_tensor("aib")?)?;
    Ok(())
}

fn operators(device: &Device) -> Outcome {
    let mut h = load::<Complex64>(
        device,
        "ij",
        &Family::Dense.hermitian::<Complex64>(6, &mut Rng::with_seed(0)),
    )?;
    h.reshape_in_place("abAB", [2, 3, 2, 3])?;
    let shuffled = Permutation::<Complex64>::new(&h).to_tensor("BaAb")?;
    let (values, vectors) = eigh(&shuffled, "ab", "AB", 'k')?;
    assert_eq!([labels(&values), labels(&vectors)], ["k", "abk"]);
    let image = Contraction::new(&h, &vectors.at("ABk")).to_tensor("abk")?;
    assert_near(&read(&image)?, &scaled(&read(&vectors)?, &read_values(&values)?), 1e-14);

    // Within the limit, both triangles count alike.
    let uneven = device.from_vec("ij", [2, 2], vec![0.0, 1.0 + 1e-9, 1.0 - 1e-9, 0.0])?;
    assert_values(&eigh(&uneven, "i", "j", 'k')?.0.to_vec()?, &[-1.0, 1.0], 1e-15);
    Ok(())
}

fn exponentials(device: &Device) -> Outcome {
    let taylor = |x: Matrix| {
        (1..30)
            .rev()
            .fold(Matrix::eye(4), |sum, n| Matrix::eye(4) + x.dot(&sum) / c64(f64::from(n), 0.0))
    };
    let mut rng = Rng::with_seed(0);
    let (real, complex) = (
        Family::Dense.hermitian::<f64>(4, &mut rng),
        Family::Dense.hermitian::<Complex64>(4, &mut rng),
    );
    let (time, factor) = (-0.7, c64(0.2, -1.5));

    let h = load::<f64>(device, "ij", &real)?;
    assert_near(&read(&exp_hermitian(&h, "i", "j", time)?)?, &taylor(&real * time), 1e-14);
    assert_near(
        &read(&exp_hermitian(&h.at([0, 1]), [0], [1], factor)?)?,
        &taylor(&real * factor),
        1e-14,
    );
    let h = load::<Complex64>(device, "ij", &complex)?;
    assert_near(&read(&exp_hermitian(&h, "i", "j", time)?)?, &taylor(&complex * time), 1e-14);
    // Naming the other mode as the row gives the same operator, with its axes exchanged.
    let exchanged = exp_hermitian(&h, "j", "i", factor)?;
    assert_eq!(labels(&exchanged), "ji");
    assert_near(&read(&exchanged)?.reversed_axes(), &taylor(&complex * factor), 1e-14);
    Ok(())
}
