//! Seeded block-sparse tensors, with a dense form that the library has no part in.

use cutensor::prelude::*;
use cutensor::sparse::{BlockDescriptor, BlockTensor, Charge, Direction, Sections};
use cutensor::{Complex64, Result};
use fastrand::Rng;
use ndarray::{ArrayD, Slice};

use crate::{Number, c64};

/// The group of a test's charges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are the groups'")]
pub enum Symmetry {
    None,
    U1,
    Z3,
    U1Z2,
}

impl Symmetry {
    /// Each in turn.
    pub fn of(seed: u64) -> Self {
        [Self::None, Self::U1, Self::None, Self::Z3, Self::U1Z2][seed as usize % 5]
    }

    /// One of a few charges, so that many blocks are allowed.
    pub fn charge(self, rng: &mut Rng) -> Charge {
        match self {
            Self::None => Charge::default(),
            Self::U1 => Charge::u1(rng.i32(-1..=1)),
            Self::Z3 => Charge::z(3, rng.i32(-4..=4)),
            Self::U1Z2 => Charge::u1(rng.i32(0..=1)).and(Charge::z(2, rng.i32(0..=1))),
        }
    }

    /// A few sections of extents up to `largest`, now and then an empty one.
    pub fn sections(self, largest: usize, rng: &mut Rng) -> Sections {
        let count = if self == Self::None { rng.usize(1..=3) } else { rng.usize(2..=4) };
        let extent = |_| if rng.u8(..10) == 0 { 0 } else { rng.usize(1..=largest) };
        let extents: Vec<_> = (0..count).map(extent).collect();
        let direction = if rng.bool() { Direction::In } else { Direction::Out };
        match self {
            Self::None => Sections::new(extents),
            _ => Sections::charged(direction, extents.into_iter().map(|it| (self.charge(rng), it))),
        }
    }

    /// About three quarters of the blocks that a random total charge allows.
    pub fn descriptor(self, modes: &str, sections: &[Sections], rng: &mut Rng) -> BlockDescriptor {
        let mut draw = |_| {
            let charge = if sections.is_empty() { Charge::default() } else { self.charge(rng) };
            BlockDescriptor::symmetric(modes, sections, charge).unwrap()
        };
        let allowed = (0..3).map(&mut draw).max_by_key(BlockDescriptor::stored_len).unwrap();
        let mut blocks: Vec<_> = allowed.blocks().filter(|_| rng.u8(..4) > 0).collect();
        rng.shuffle(&mut blocks);
        BlockDescriptor::new(modes, sections, blocks).unwrap()
    }
}

/// The elements of a block-sparse tensor, on the host.
#[derive(Clone, Debug)]
pub struct BlockSample {
    /// Its blocks.
    pub descriptor: BlockDescriptor,
    /// Those of each block in turn.
    pub values: Vec<Complex64>,
}

impl BlockSample {
    /// Small whole numbers, so that every sum is exact.
    pub fn new<T: Number>(descriptor: BlockDescriptor, rng: &mut Rng) -> Self {
        let value = |_| T::round(c64(rng.i8(-3..=3).into(), rng.i8(-3..=3).into()));
        Self { values: (0..descriptor.stored_len()).map(value).collect(), descriptor }
    }

    /// What `tensor` holds.
    pub fn of<T: Number>(tensor: &BlockTensor<T>) -> Result<Self> {
        let values = tensor.values().to_vec()?.into_iter().map(T::to_c64).collect();
        Ok(Self { descriptor: tensor.descriptor().clone(), values })
    }

    /// The tensor on `device`.
    pub fn load<T: Number>(&self, device: &Device) -> Result<BlockTensor<T>> {
        let mut tensor = BlockTensor::zeros(device, &self.descriptor)?;
        let values = ndarray::Array1::from_iter(self.values.iter().copied().map(T::narrow));
        tensor.values_mut().copy_from(&values).map(|()| tensor)
    }

    /// The dense tensor, on the CPU.
    pub fn dense(&self) -> Tensor<Complex64> {
        let (mut dense, mut values) = (ArrayD::zeros(self.descriptor.shape()), self.values.iter());
        for block in self.descriptor.blocks() {
            let mut part = dense.slice_each_axis_mut(|axis| {
                let (extents, at) =
                    (self.descriptor.sections()[axis.axis.0].extents(), block[axis.axis.0]);
                let start: usize = extents[..at].iter().sum();
                Slice::from(start..start + extents[at])
            });
            part.iter_mut().for_each(|element| *element = *values.next().unwrap());
        }
        Device::cpu().tensor(self.descriptor.modes(), &dense).unwrap()
    }
}
