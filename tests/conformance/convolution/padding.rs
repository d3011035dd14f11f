//! Uneven padding, against an input that holds its zeros, and the extents of new results.

use cutensor::WorkspacePreference;
use cutensor::prelude::*;
use cutensor_tests::{Geometry, Outcome, Pass, Suite, Target, assert_refused};
use fastrand::Rng;

pub fn register(suite: &mut Suite) {
    for seed in suite.sample(0..30) {
        let name = format!("convolution::padding::uneven::{seed}");
        suite.on(Target::CONVOLVING, &name, move |device| uneven(device, seed));
    }
    suite.on(Target::CONVOLVING, "convolution::padding::same", same);
    suite.everywhere("convolution::padding::new_gradients", new_gradients);
    suite.on(&[Target::Cudnn], "convolution::padding::cudnn_declines", cudnn_declines);
}

/// Each pass, with any numbers of zeros at the two ends of each spatial mode.
fn uneven(device: &Device, seed: u64) -> Outcome {
    let rng = &mut Rng::with_seed(seed);
    let geometry = Geometry::random(4000, rng);
    let total = geometry.padding.iter().map(|&even| 2 * even + rng.usize(..3)).collect::<Vec<_>>();
    let before: Vec<_> = total.iter().map(|&total| rng.usize(..=total)).collect();
    let after: Vec<_> = total.iter().zip(&before).map(|(total, before)| total - before).collect();
    let input = geometry.input.iter().zip(&total).map(|(input, total)| input + total).collect();
    let holding = Geometry { input, padding: vec![0; total.len()], ..geometry.clone() };

    let mut whole_numbers = |(modes, shape): &(String, Vec<usize>)| {
        device.from_fn(modes, shape, |_| f32::from(rng.i8(-3..=3)))
    };
    let [padded, filter, output] = &holding.tensors();
    let (x, w) = (whole_numbers(&geometry.tensors()[0])?, whole_numbers(filter)?);
    let dy = whole_numbers(output)?;
    let spatial = || padded.0.chars().skip(2).zip(&before).zip(&geometry.input);
    let ranges = || spatial().map(|((mode, &start), &extent)| (mode, start..start + extent));
    let mut held = device.zeros(&padded.0, &padded.1)?;
    ranges().try_fold(held.view_mut(), |view, (mode, it)| view.slice(mode, it))?.copy_from(&x)?;

    let workspace = [WorkspacePreference::Default, WorkspacePreference::Min][seed as usize % 2];
    for pass in Pass::ALL {
        let [a, b, like] = pass.arrange([&held, &w, &dy]);
        let mut expected = like.zeros_like()?;
        holding.configure(pass.start(a, b)).write_to(&mut expected)?;
        let mut inside = ranges().filter(|_| pass == Pass::InputGradient);
        let expected = inside.try_fold(expected.view(), |view, (mode, it)| view.slice(mode, it))?;

        let [a, b, like] = pass.arrange([&x, &w, &dy]);
        let convolution = geometry.configure(pass.start(a, b)).uneven_padding(&before, &after);
        let convolution = convolution.workspace(workspace);
        let mut actual = like.try_clone()?;
        match pass {
            Pass::Forward => actual = convolution.to_tensor(like.modes())?,
            _ => convolution.write_to(&mut actual)?,
        }
        assert_eq!(actual.to_ndarray()?, expected.to_ndarray()?, "{pass:?} {before:?} {holding:?}");
    }
    Ok(())
}

fn same(device: &Device) -> Outcome {
    let signal = device.from_fn("t", [8], |at| at[0] as f32)?;
    let ones = device.from_vec("t", [4], vec![1.0; 4])?;
    let sums = || Convolution::new(&signal, &ones).same_padding();
    assert_eq!(sums().to_tensor("t")?.to_vec()?, [3.0, 6.0, 10.0, 14.0, 18.0, 22.0, 18.0, 13.0]);
    assert_eq!(sums().stride([3]).to_tensor("t")?.to_vec()?, [3.0, 14.0, 18.0]);
    let dilated = sums().dilation([2]).to_tensor("t")?;
    assert_eq!(dilated.to_vec()?, [4.0, 6.0, 9.0, 12.0, 16.0, 12.0, 15.0, 10.0]);
    let wrong = sums().write_to(&mut ones.zeros_like()?);
    assert_refused(wrong, "padding 1 before and 2 after and dilation 1, give 8");
    assert_refused(sums().uneven_padding([0], [1, 2]).to_tensor("t"), "[1, 2] needs one value");
    assert_refused(sums().uneven_padding([0], [usize::MAX]).to_tensor("t"), "overflows");
    Ok(())
}

fn new_gradients(device: &Device) -> Outcome {
    let x = device.zeros::<f32>("nct", [2, 6, 9])?;
    let w = device.zeros::<f32>("kct", [4, 3, 3])?;
    let dy = Convolution::new(&x, &w).groups(2).stride([2]).padding([1]).to_tensor("tkn")?;
    assert_eq!(dy.shape(), [5, 4, 2]);
    let dx = Convolution::input_gradient(&dy, &w).groups(2).stride([2]).padding([1]);
    assert_eq!(dx.to_tensor("nct")?.shape(), x.shape());
    assert_eq!(dx.same_padding().to_tensor("nct")?.shape(), [2, 6, 10]);
    let dw = Convolution::filter_gradient(&x, &dy).groups(2).dilation([2]);
    assert_eq!(dw.to_tensor("kct")?.shape(), w.shape());
    let strided = dw.dilation([1]).stride([2]).padding([1]);
    assert_refused(strided.to_tensor("kct"), "mode t could have several extents");
    Ok(())
}

fn cudnn_declines(device: &Device) -> Outcome {
    let (x, w) = (device.zeros::<f32>("t", [8])?, device.zeros::<f32>("t", [4])?);
    let pinned = Convolution::new(&x, &w).same_padding().engine(Engine::Cudnn);
    assert_refused(pinned.to_tensor("t"), "it needs the same padding at both ends");
    Ok(())
}
