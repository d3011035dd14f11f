//! Safe vectors of real or complex elements, and the simplest loops over them.

use std::marker::PhantomData;

use cutensor_cpu::{InstructionSet, Pointer, Vector};
use num_complex::Complex64;

use super::field::Field;

/// The most terms that are added in turn. A longer sum is halved.
pub(super) const RUN: usize = 1024;

/// Proof that the processor has the vector `V`, whose lanes are the parts of `T`.
#[derive(Clone, Copy)]
pub(super) struct Simd<V, T> {
    pub set: InstructionSet,
    types: PhantomData<(V, T)>,
}

/// A number in every lane, ready to multiply by: its real part, and its imaginary part with
/// alternating signs.
pub(super) type Factor<V> = [V; 2];

/// The running sums of conj(x) y: of the products of like parts, and of unlike parts.
pub(super) type Sum<V> = [V; 2];

/// Defines safe methods, each inlined and with an unsafe body.
macro_rules! methods {
    ($($(#[$doc:meta])* fn $name:ident $parameters:tt $(-> $result:ty)? $body:block)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name $parameters $(-> $result)? {
            // SAFETY: `self` proves the instruction set, and each access is to the lanes of a slice.
            unsafe { $body }
        }
    )*};
}

impl<V: Vector, T: Field> Simd<V, T> {
    const PARTS: usize = 1 + T::IS_COMPLEX as usize;

    /// # Safety
    ///
    /// The processor has the instruction set of `V`.
    #[inline(always)]
    pub unsafe fn new(set: InstructionSet) -> Self {
        Self { set, types: PhantomData }
    }

    /// The elements in a vector.
    #[inline(always)]
    pub const fn width(self) -> usize {
        V::BYTES / size_of::<T>()
    }

    #[inline(always)]
    fn pointer(entries: *const T, len: usize) -> Pointer {
        Pointer::new(entries.cast_mut().cast(), 0..(len * size_of::<T>()) as isize)
    }

    methods! {
        fn splat(self, value: f64) -> V { V::splat(value) }
        fn add(self, x: V, y: V) -> V { x.add(y) }
        fn mul(self, x: V, y: V) -> V { x.mul(y) }
        fn div(self, x: V, y: V) -> V { x.div(y) }
        /// `x * y + addend`. Like those above, it works lane by lane.
        fn fma(self, x: V, y: V, addend: V) -> V { x.mul_add(y, addend) }

        /// The real or the imaginary part of `entry`, in every lane.
        fn broadcast(self, entry: &T, part: usize) -> V {
            V::broadcast(Self::pointer(entry, 1) + part % Self::PARTS * V::LANE_BYTES)
        }

        fn load(self, from: &[T], at: usize) -> V {
            V::load(Self::pointer(from[at..at + self.width()].as_ptr(), self.width()))
        }

        fn store(self, vector: V, to: &mut [T], at: usize) {
            vector.store(Self::pointer(to[at..at + self.width()].as_mut_ptr(), self.width()))
        }

        /// At most a vector's worth, with the other lanes from `rest`.
        fn load_first(self, from: &[T], rest: V) -> V {
            match from.len() {
                len if len >= self.width() => self.load(from, 0),
                len => V::load_first(Self::pointer(from.as_ptr(), len), len * Self::PARTS, rest),
            }
        }

        fn store_first(self, vector: V, to: &mut [T]) {
            match to.len() {
                len if len >= self.width() => self.store(vector, to, 0),
                len => vector.store_first(Self::pointer(to.as_mut_ptr(), len), len * Self::PARTS),
            }
        }

        fn factor(self, value: T) -> Factor<V> {
            let Complex64 { re, im } = value.widen();
            [V::splat(re), V::pairs(-im, im)]
        }

        /// `x * factor + addend`.
        fn mul_add(self, x: V, factor: Factor<V>, addend: V) -> V {
            let sum = x.mul_add(factor[0], addend);
            if T::IS_COMPLEX { x.exchange(1).mul_add(factor[1], sum) } else { sum }
        }

        /// `sum + conj(x) * y`.
        fn accumulate(self, sum: Sum<V>, x: V, y: V) -> Sum<V> {
            [x.mul_add(y, sum[0]), if T::IS_COMPLEX { x.exchange(1).mul_add(y, sum[1]) } else { sum[1] }]
        }

        fn total(self, sum: Sum<V>) -> T {
            let mut lanes = sum[0].add(sum[0].exchange(1));
            if T::IS_COMPLEX {
                lanes = lanes.blend(sum[1].sub(sum[1].exchange(1)), 1);
            }
            if V::LANES > 2 { lanes = lanes.add(lanes.exchange(2)) }
            if V::LANES > 4 { lanes = lanes.add(lanes.exchange(4)) }
            if V::LANES > 8 { lanes = lanes.add(lanes.exchange(8)) }
            std::mem::transmute_copy::<V, T>(&lanes)
        }
    }

    /// `from`, which ends within the last of `VECTORS` vectors, and then zeros.
    #[inline(always)]
    pub fn load_all<const VECTORS: usize>(self, from: &[T]) -> [V; VECTORS] {
        let mut vectors = [self.splat(0.0); VECTORS];
        for (at, vector) in vectors.iter_mut().enumerate() {
            *vector = self.load_first(&from[at * self.width()..], *vector);
        }
        vectors
    }

    /// xᴴ y, for at most a [`RUN`].
    #[inline(always)]
    pub fn dot(self, x: &[T], y: &[T]) -> T {
        let (width, y, zero) = (self.width(), &y[..x.len()], self.splat(0.0));
        let (mut even, mut odd, mut at) = ([zero; 2], [zero; 2], 0);
        while at + 2 * width <= x.len() {
            even = self.accumulate(even, self.load(x, at), self.load(y, at));
            odd = self.accumulate(odd, self.load(x, at + width), self.load(y, at + width));
            at += 2 * width;
        }
        if at + width <= x.len() {
            even = self.accumulate(even, self.load(x, at), self.load(y, at));
            at += width;
        }
        if at < x.len() {
            odd = self.accumulate(
                odd,
                self.load_first(&x[at..], zero),
                self.load_first(&y[at..], zero),
            );
        }
        self.total([self.add(even[0], odd[0]), self.add(even[1], odd[1])])
    }

    /// y += alpha x.
    #[inline(always)]
    pub fn axpy(self, alpha: T, x: &[T], y: &mut [T]) {
        let (alpha, y, zero, mut at) = (self.factor(alpha), &mut y[..x.len()], self.splat(0.0), 0);
        while at + self.width() <= x.len() {
            self.store(self.mul_add(self.load(x, at), alpha, self.load(y, at)), y, at);
            at += self.width();
        }
        if at < x.len() {
            let (x, old) = (self.load_first(&x[at..], zero), self.load_first(&y[at..], zero));
            self.store_first(self.mul_add(x, alpha, old), &mut y[at..]);
        }
    }
}

/// Defines a function whose body is compiled for each instruction set. Callers pass the set where the
/// body sees a [`Simd`]. A closure in the body must be `#[inline(always)]` to use that.
macro_rules! vectorized {
    (
        $(#[$doc:meta])*
        $visibility:vis fn $name:ident<$life:lifetime $(, $generic:ident)?>(
            $simd:ident: Simd<$element:ty>, $($argument:ident: $type:ty),* $(,)?
        ) $body:block
    ) => {
        $(#[$doc])*
        $visibility fn $name<$life $(, $generic: Field)?>(
            set: cutensor_cpu::InstructionSet, $($argument: $type),*
        ) {
            struct Call<$life $(, $generic)?> { set: cutensor_cpu::InstructionSet, $($argument: $type),* }

            impl<$life $(, $generic: Field)?> cutensor_cpu::Vectorized for Call<$life $(, $generic)?> {
                #[inline(always)]
                unsafe fn run<V: cutensor_cpu::Vector>(self) {
                    if const { V::LANE_BYTES == size_of::<<$element as Field>::Part>() } {
                        // SAFETY: the caller vouches for the instruction set.
                        let $simd = unsafe { super::vectors::Simd::<V, $element>::new(self.set) };
                        let body = core::convert::identity(#[inline(always)] move || {
                            #[allow(unused_mut, reason = "some arguments need it")]
                            let Self { $(mut $argument,)* .. } = self;
                            $body
                        });
                        // SAFETY: likewise.
                        unsafe { V::enable(body) }
                    }
                }
            }
            set.dispatch(<$element as Field>::TYPE, Call { set, $($argument),* })
        }
    };
}
pub(super) use vectorized;

vectorized! {
    /// y += alpha x.
    pub(super) fn axpy<'a, T>(simd: Simd<T>, alpha: T, x: &'a [T], y: &'a mut [T]) {
        simd.axpy(alpha, x, y)
    }
}

vectorized! {
    fn short_dot<'a, T>(simd: Simd<T>, x: &'a [T], y: &'a [T], result: &'a mut T) {
        *result = simd.dot(x, y)
    }
}

/// xᴴ y, summed pairwise.
pub(super) fn dot<T: Field>(set: InstructionSet, x: &[T], y: &[T]) -> T {
    if x.len() > RUN {
        let half = (x.len() / 2).next_multiple_of(T::LINE);
        return dot(set, &x[..half], &y[..half]) + dot(set, &x[half..], &y[half..]);
    }
    let mut result = T::of(0.0);
    short_dot(set, x, y, &mut result);
    result
}

/// |x|².
pub(super) fn squares<T: Field>(set: InstructionSet, x: &[T]) -> f64 {
    dot(set, x, x).widen().re
}

pub(super) fn scale<T: Field>(factor: T, x: &mut [T]) {
    x.iter_mut().for_each(|entry| *entry *= factor);
}
