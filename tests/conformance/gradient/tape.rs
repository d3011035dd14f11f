//! The tape itself: what it refuses, checkpoints, a caller's rules, and threads.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cutensor::gradient::{Tape, checkpoint, with_rule};
use cutensor::prelude::*;
use cutensor::{
    Complex32, Network, NetworkRun, Result, axpy, bf16, contract_all, dot, norm, permute, scale,
};
use cutensor_tests::{Outcome, Suite, Target, assert_refused};
use rayon::prelude::*;

use super::check;
use super::dense::random;

pub fn register(suite: &mut Suite) {
    suite.everywhere("gradient::tape::nothing_bypasses_it", nothing_bypasses_it);
    suite.everywhere("gradient::tape::misuse", misuse);
    suite.everywhere("gradient::tape::constants", constants);
    suite.everywhere("gradient::tape::checkpoints", checkpoints);
    suite.everywhere("gradient::tape::own_rule", own_rule);
    suite.everywhere("gradient::tape::range_and_precision", range_and_precision);
    suite.everywhere("gradient::tape::saved_intermediates", saved_intermediates);
    suite.on(&[Target::Cpu], "gradient::tape::threads", threads);
    suite.on(Target::GPUS, "gradient::tape::graphs", graphs);
}

fn watched<T: Element>(tape: &Tape, mut x: Tensor<T>) -> Result<Tensor<T>> {
    tape.watch(&mut x).map(|()| x)
}

fn square(x: &Tensor<f64>) -> Result<Tensor<f64>> {
    contract_all(&[&x.at("ik"), &x.at("kj")], "ij")
}

fn nothing_bypasses_it(device: &Device) -> Outcome {
    let tape = Tape::new();
    let mut x = watched(&tape, device.identity::<f64>("ij", [2, 2])?)?;
    let refuse = |outcome: Result<()>| assert_refused(outcome, "gradient tape");
    refuse(x.to_vec().map(drop));
    refuse(x.element([0, 0]).map(drop));
    refuse(x.try_clone()?.into_vec().map(drop));
    refuse(x.try_clone()?.into_ndarray().map(drop));
    refuse(x.map(f64::sin).map(drop));
    refuse(norm(&x).map(drop));
    refuse(dot(&x.view().detach(), &x).map(drop));
    refuse(permute(
        &x.to_device(&Device::cpu())?,
        &mut ndarray::Array2::zeros((2, 2)).at_mut("ij"),
    ));
    assert!(x.as_ndarray().is_none() && x.as_ndarray_mut().is_none());
    let plan = Network::einsum("ij,ji", &[x.shape(); 2])?.differentiate([0]).plan(device)?;
    refuse(NetworkRun::new(&plan, &[&x, &x]).to_scaled().map(drop));
    refuse(NetworkRun::new(&plan, &[&x, &x]).gradients(&device.zeros("", [])?).map(drop));
    #[cfg(feature = "linalg")]
    {
        let other = x.zeros_like()?;
        for [first, second] in [[&x, &other], [&other, &x]] {
            refuse(cutensor::inner_products(&[first], second).map(drop));
            refuse(cutensor::linear_combination(&[1.0, 2.0], &[first, second]).map(drop));
        }
        refuse(cutensor::eig(&x, "i", "j", 'k').map(drop));
        refuse(cutensor::cholesky(&x, "i", "j", 'k').map(drop));
        refuse(cutensor::polar(&x, "i", "J").map(drop));
        refuse(cutensor::null_space(&x, "i", 'k').map(drop));
        refuse(cutensor::exp_matrix(&x, "i", "j", 1.0).map(drop));
        refuse(cutensor::exp_hermitian(&x, "i", "j", 1.0).map(drop));
        let (start, plain) = (device.random::<f64>("j", [2], 0)?, x.view().detach());
        for (operator, start) in [(x.view(), start.view()), (plain, x.view().index('i', 0)?)] {
            let apply = |v: &Tensor<f64>| contract_all(&[&operator.at("ji"), &v.at("i")], "j");
            refuse(cutensor::krylov::Lanczos::new(apply, &start).run().map(drop));
        }
    }
    assert_eq!(x.to_string(), x.view().detach().to_string());
    drop(tape);
    assert_eq!(x.into_vec()?, [1.0, 0.0, 0.0, 1.0]);
    Ok(())
}

fn misuse(device: &Device) -> Outcome {
    let (first, second, plain) = (Tape::new(), Tape::new(), random::<f64>(device, "iI")?);
    let (mut x, y) = (watched(&first, plain.try_clone()?)?, watched(&second, plain.try_clone()?)?);
    assert_refused(second.watch(&mut x), "already");
    assert_refused(axpy(1.0, &y, &mut x), "two gradient tapes");
    assert_refused(second.pullback(&x, &plain), "not computed from");
    assert_refused(first.gradients(&x), "not a scalar");

    let tape = Tape::new();
    let zero = watched(&tape, device.zeros::<f64>("", [])?)?;
    let root: Tensor<f64> = Permutation::new(&zero).unary(Unary::Sqrt).to_tensor("")?;
    assert_refused(tape.gradients(&root), "infinite or NaN");
    Ok(())
}

/// An unused input has a gradient of 0, and one that is overwritten has that by its first values.
fn constants(device: &Device) -> Outcome {
    let tape = Tape::detaching_reads();
    let mut x = watched(&tape, device.from_vec("i", [2], vec![3.0_f64, 4.0])?)?;
    let unused = watched(&tape, x.zeros_like()?)?;
    scale(norm(&x)?, &mut x)?;
    let loss = contract_all(&[&x, &x.view().detach()], "")?;
    let gradients = tape.gradients(&loss)?;
    assert_eq!(gradients.of(&x)?.to_vec()?, [75.0, 100.0]);
    assert_eq!(gradients.of(&unused)?.to_vec()?, [0.0, 0.0]);
    assert_refused(gradients.of(&loss), "not one of the tensors");
    Ok(())
}

fn checkpoints(device: &Device) -> Outcome {
    let x = device.random::<f64>("ij", [3, 3], 0)?;
    check(&[&x], &|inputs| {
        let outputs = checkpoint(&[&inputs[0].at("ji"), &x], |it| {
            let mut inner = checkpoint(&[&it[0]], |it| Ok(vec![square(&it[0])?]))?.remove(0);
            axpy(1.0, &it[1], &mut inner)?;
            Ok(vec![square(&it[1])?, square(&inner)?, inner])
        })?;
        contract_all(&[&outputs[0].at("ik"), &outputs[1].at("kj")], "ij")
    })?;

    let tape = Tape::new();
    let (x, captured) = (watched(&tape, x.try_clone()?)?, watched(&tape, x)?);
    assert_refused(
        checkpoint(&[&x], move |_| Ok(vec![square(&captured)?])),
        "not among the inputs",
    );
    let runs = AtomicU32::new(1);
    let changing = checkpoint(&[&x], move |it| {
        let mut y = it[0].try_clone()?;
        scale(f64::from(runs.fetch_add(1, Relaxed)), &mut y).map(|()| vec![y])
    })?;
    assert_refused(tape.pullback(&changing[0], &x), "other outputs");
    Ok(())
}

fn own_rule(device: &Device) -> Outcome {
    let x = random::<f64>(device, "ij")?;
    check(&[&x], &|x| {
        let outputs = with_rule(&[&x[0]], |inputs| {
            let slope = inputs[0].map(f64::cos)?;
            let rule = move |g: Vec<Tensor<f64>>| {
                Ok(vec![
                    Elementwise::new(&slope)
                        .then(Binary::Mul, &g[0])
                        .then(Binary::Add, &g[1])
                        .to_tensor("ji")?,
                ])
            };
            Ok((vec![inputs[0].map(f64::sin)?, inputs[0].try_clone()?], rule))
        });
        outputs?[0].try_clone()
    })?;
    let tape = Tape::new();
    let x = watched(&tape, x)?;
    let sum = |g: Vec<Tensor<f64>>| Ok(vec![Reduction::new(&g[0], Reduce::Sum).to_tensor("i")?]);
    let outputs = with_rule(&[&x], |inputs| Ok((inputs, sum)))?;
    assert_refused(tape.pullback(&outputs[0], &x), "mode j");
    Ok(())
}

/// The backward pass of a network keeps its intermediates in range, as the network does.
fn range_and_precision(device: &Device) -> Outcome {
    let (tape, number) =
        (Tape::new(), |power| device.from_vec("i", [2], vec![2_f32.powi(power); 2]));
    let (x, tiny, huge) = (watched(&tape, number(0)?)?, number(-100)?, number(100)?);
    let loss = contract_all(&[&x, &tiny, &tiny, &tiny, &huge, &huge, &huge], "")?;
    assert_eq!(tape.gradients(&loss)?.of(&x)?.to_vec()?, [1.0, 1.0]);

    let tape = Tape::new();
    let x = watched(&tape, device.from_vec("i", [2], [1.0, -3.0].map(bf16::from_f32).to_vec())?)?;
    let cube = Elementwise::new(&x)
        .then(Binary::Mul, Term::new(&x).unary(Unary::AbsSquared))
        .to_tensor("i")?;
    let loss: Tensor<f32> = Contraction::new(&cube, &contract_all(&[&x], "i")?).to_tensor("")?;
    assert_eq!(tape.gradients(&loss)?.of(&x)?.to_vec()?, [4.0, -108.0].map(bf16::from_f32));
    Ok(())
}

/// The gradient of the last factor is one product with the saved intermediate, which is of no use if it
/// has left its range. A GPU saves it only for steps this large.
fn saved_intermediates(device: &Device) -> Outcome {
    let draw = |modes, shape, seed| device.random::<Complex32>(modes, shape, seed);
    let (a, b) = (draw("ij", [96, 160], 0)?, draw("jk", [160, 104], 1)?);
    let (c, weights) = (draw("kl", [104, 160], 2)?, draw("il", [96, 160], 3)?);
    let expected = contract_all(&[&a.view().conj(), &b.view().conj(), &weights], "kl")?;
    let scaled = |x: &Tensor<Complex32>, factor: f32| {
        let mut x = x.try_clone()?;
        scale(factor, &mut x).map(|()| x)
    };
    for factor in [1_f32, 1e-25, 1e25] {
        let (a, b, tape) = (scaled(&a, factor)?, scaled(&b, factor)?, Tape::new());
        let c = watched(&tape, scaled(&c, factor.recip())?)?;
        let product = contract_all(&[&a, &b, &c], "il")?;
        let gradients = tape.pullback(&product, &scaled(&weights, factor.recip())?)?;
        let mut error = expected.try_clone()?;
        axpy(-factor.recip(), &gradients.of(&c)?, &mut error)?;
        assert!(norm(&error)? <= 1e-5 * norm(&expected)?, "with factors of {factor:e}");
    }
    Ok(())
}

/// Threads read one tensor, and write the rows of another.
fn threads(device: &Device) -> Outcome {
    check(&[&device.random::<f64>("ij", [8, 8], 0)?], &|x| {
        let mut y = square(&x[0])?;
        let mut rows = vec![y.view_mut()];
        for _ in 1..8 {
            let (first, rest) = rows.pop().expect("there is a rest").split_at('i', 1)?;
            rows.extend([first, rest]);
        }
        rows.into_par_iter().try_for_each(|mut row| {
            let image = contract_all(&[&row.at("ik"), &square(&x[0])?.at("kj")], "ij")?;
            Elementwise::new(Term::output()).then(Binary::Mul, &image).write_to(&mut row)
        })?;
        Ok(y)
    })
}

/// A replay would read and write behind the tape's back.
fn graphs(device: &Device) -> Outcome {
    let (tape, mut held) = (Tape::new(), random::<f64>(device, "i")?);
    let _graph = device.capture(|| scale(2.0, &mut held))?;
    let mut x = watched(&tape, held.try_clone()?)?;
    assert_refused(tape.watch(&mut held), "captured graph");
    assert_refused(axpy(1.0, &x, &mut held), "captured graph");
    assert_refused(device.capture(|| scale(2.0, &mut x)), "gradient tape");
    Ok(())
}
