//! The new mode of a decomposition, and matrices in its space.

use std::sync::Arc;

use cutensor_core::Coordinates;

use super::Matrix;
use crate::call::transfer;
use crate::lower::operand::{RawTensor, Slot};
use crate::memory::Buffer;
use crate::vocabulary::blocks::{BlockDescriptor, Sections};
use crate::vocabulary::problem::ElementType;
use crate::{Complex64, Device, Mode, Result, TensorDescriptor, Unary};

/// A bond has indices in each *sector*: a matrix of a dense batch, or a section of a block-sparse bond.
#[derive(Clone, Debug)]
pub(super) struct Bond {
    pub batch: TensorDescriptor,
    /// By sector. They are equal in a batch.
    pub extents: Vec<usize>,
    /// For blocks, a section for each sector, as they enter the right factor.
    sections: Option<Sections>,
    element: ElementType,
    device: Device,
}

impl Bond {
    /// Of a `left` factor, whose modes are `batch_rank` of the batch, the rows and the bond.
    pub fn of(left: Slot<'_>, batch_rank: usize) -> Result<Self> {
        let (modes, shape) = (left.modes(), left.extents());
        let batch = TensorDescriptor::row_major(&modes[..batch_rank], &shape[..batch_rank])?;
        let sections = left.blocks.map(|blocks| blocks.sections[shape.len() - 1].dual());
        let extents = match &sections {
            Some(sections) => sections.extents().to_vec(),
            None => vec![shape[shape.len() - 1]; batch.len()],
        };
        Ok(Self {
            batch,
            extents,
            sections,
            element: left.element,
            device: left.place.device.clone(),
        })
    }

    /// The same sectors with other `extents`. One of 0 has no section.
    pub fn narrowed(&self, extents: Vec<usize>) -> Self {
        Self { extents, ..self.clone() }
    }

    /// How many neighbouring sectors belong to one matrix of the caller's.
    pub fn sectors_per_member(&self) -> usize {
        if self.sections.is_some() { self.extents.len() } else { 1 }
    }

    /// The elements of a square matrix in each sector.
    pub fn square_len(&self) -> usize {
        self.extents.iter().map(|extent| extent * extent).sum()
    }

    /// The batch, followed by `more`.
    pub fn modes(&self, more: &[Mode]) -> Vec<Mode> {
        [self.batch.modes(), more].concat()
    }

    /// The length of the vectors of each sector, in a `factor` that has this bond as its `mode`.
    pub fn lengths(&self, factor: Slot<'_>, mode: Mode) -> Result<Vec<usize>> {
        let mut elements = vec![0; self.extents.len()];
        if let Some(blocks) = factor.blocks {
            let (layout, axis) = (&blocks.layout, factor.axis_of(mode)?);
            for block in layout.filled() {
                elements[layout.coordinates(block)[axis] as usize] += layout.range(block).len();
            }
        } else {
            elements.fill(factor.descriptor.len() / self.extents.len());
        }
        Ok(elements.iter().zip(&self.extents).map(|(all, count)| all / count).collect())
    }

    /// The tensor that has one of `matrices` in each sector, from the bond `columns` to this one.
    pub fn upload(
        &self,
        columns: &Self,
        modes: [Mode; 2],
        matrices: &[Matrix],
    ) -> Result<RawTensor> {
        let mut numbers = Vec::with_capacity(matrices.iter().map(Matrix::len).sum());
        matrices.iter().for_each(|matrix| matrix.iter().for_each(|&it| numbers.push(it)));
        let (Some(row_sections), Some(column_sections)) = (self.filled(), columns.filled()) else {
            let shape = [self.batch.extents(), &[self.extents[0], columns.extents[0]]].concat();
            let layout = TensorDescriptor::row_major(self.modes(&modes), shape)?;
            return upload(numbers, &layout, self.element, &self.device);
        };
        let sections = vec![row_sections, column_sections.dual()];
        let blocks = BlockDescriptor::without_blocks(modes[..].into(), sections)?
            .with_blocks(self.diagonal(columns).flatten().collect())?;
        let vector = TensorDescriptor::row_major([0], [blocks.stored_len()])?;
        let mut tensor = upload(numbers, &vector, self.element, &self.device)?;
        tensor.blocks = Some(Arc::new(blocks));
        Ok(tensor)
    }

    /// The inverse of [`upload`](Self::upload). `None` stands for zeros.
    pub fn download(&self, columns: &Self, tensor: Option<Slot<'_>>) -> Result<Vec<Matrix>> {
        let numbers = tensor.map(|it| download(it.values())).transpose()?.unwrap_or_default();
        let shapes = self.extents.iter().copied().zip(columns.extents.iter().copied());
        let matrix = |(sector, (shape, block)): (usize, ((usize, usize), Option<Coordinates>))| {
            let len = shape.0 * shape.1;
            let range = tensor.and_then(|tensor| match tensor.blocks {
                None => Some(sector * len..(sector + 1) * len),
                Some(it) => block.and_then(|at| it.layout.find(&at)).map(|at| it.layout.range(at)),
            });
            let stored =
                range.map_or_else(|| vec![Complex64::ZERO; len], |it| numbers[it].to_vec());
            Matrix::from_shape_vec(shape, stored).expect("a block has the shape of its sector")
        };
        Ok(shapes.zip(self.diagonal(columns)).enumerate().map(matrix).collect())
    }

    /// A real tensor of the batch and `mode`, with the `values` of each sector in turn.
    pub fn vector(&self, mode: Mode, values: impl Iterator<Item = f64>) -> Result<RawTensor> {
        let extent = self.extents[..self.sectors_per_member()].iter().sum();
        let shape = [self.batch.extents(), &[extent]].concat();
        let layout = TensorDescriptor::row_major(self.modes(&[mode]), shape)?;
        upload(values.map(Into::into).collect(), &layout, self.element.real(), &self.device)
    }

    /// The inverse of [`vector`](Self::vector), by sector. `None` stands for zeros.
    pub fn values(&self, vector: Option<Slot<'_>>) -> Result<Vec<Vec<f64>>> {
        let numbers = vector.map(download).transpose()?.unwrap_or_default();
        let mut reals = numbers.iter().map(|number| number.re).chain(std::iter::repeat(0.0));
        Ok(self.extents.iter().map(|&extent| reals.by_ref().take(extent).collect()).collect())
    }

    /// The sections of the sectors that have an index.
    fn filled(&self) -> Option<Sections> {
        let all = self.sections.as_ref()?;
        let extents = self.extents.iter().copied();
        Some(match all.direction() {
            None => Sections::new(Vec::from_iter(extents.filter(|&extent| extent > 0))),
            Some(direction) => {
                let sections = all.charges().iter().cloned().zip(extents);
                Sections::charged(direction, sections.filter(|section| section.1 > 0))
            }
        })
    }

    /// The block of each sector in a matrix from `columns` to this bond, if it has one.
    fn diagonal(&self, columns: &Self) -> impl Iterator<Item = Option<Coordinates>> {
        let mut next = [0, 0];
        self.extents.iter().zip(&columns.extents).map(move |(&rows, &columns)| {
            let block = (rows > 0 && columns > 0).then(|| Coordinates::from_slice(&next));
            next = [next[0] + u32::from(rows > 0), next[1] + u32::from(columns > 0)];
            block
        })
    }
}

/// A real type drops the imaginary parts.
pub(super) fn upload(
    numbers: Vec<Complex64>,
    layout: &TensorDescriptor,
    element: ElementType,
    device: &Device,
) -> Result<RawTensor> {
    assert_eq!(numbers.len(), layout.len());
    let store = |_: &Device, _| Ok(Buffer::from_vec(numbers));
    let wide = RawTensor::new(Device::host(), ElementType::Complex64, layout, store)?;
    let part = if element.is_complex() { Unary::Identity } else { Unary::Real };
    let narrow = transfer::convert(wide.slot(), part, element)?;
    if device.is_gpu() { transfer::duplicate(narrow.slot(), device) } else { Ok(narrow) }
}

fn download(x: Slot<'_>) -> Result<Vec<Complex64>> {
    let on_host = transfer::duplicate(x, Device::host())?;
    transfer::to_vec(
        transfer::convert(on_host.slot(), Unary::Identity, ElementType::Complex64)?.slot(),
    )
}
