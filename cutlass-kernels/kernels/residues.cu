// The first kernel of a fixed-point contraction: scales the lines of A and B, rounds them to integers,
// and stores their planes. It does no floating-point arithmetic.
//
// A block reads its lines twice, first to find their largest numbers. A warp takes four lines and 32
// terms, so it uses whole sectors whichever of them is contiguous.

#include "common/vectors.cuh"
#include "fixed_point/panel.cuh"

using namespace kernels;

using T = ELEMENT;
using Bits = std::uint64_t;
constexpr int kThreads = 256, kLines = 4;
// A thread's terms make one word of each plane.
constexpr int kTerms = 4, kTermsAtOnce = kThreads / kLines * kTerms;

constexpr int kFractionBits = 52, kLeastExponent = -1074;
constexpr Bits kSign = Bits{1} << 63, kInfinity = Bits{0x7ff} << kFractionBits;

// The magnitude of a double, as significand * 2^exponent.
struct Unpacked {
  Bits significand;
  int exponent;

  DEVICE explicit Unpacked(Bits bits) {
    const int above_subnormal = max(int((bits & ~kSign) >> kFractionBits) - 1, 0);
    significand = (bits & ~kSign) - (Bits(above_subnormal) << kFractionBits);
    exponent = kLeastExponent + above_subnormal;
  }
};

// One of a block's lines, within the panel.
struct Input {
  const Arguments& arguments;
  const Panel& panel;
  int slot;
  Offset start;  // kOutside for a line of padding.

  // The real numbers of kTerms terms. Past the end, zeros.
  DEVICE void load(unsigned first, Bits (&numbers)[kTerms][kParts<T>]) const {
    Offset offsets[kTerms];
    UNROLL for (int i = 0; i < kTerms; ++i) {
      const bool is_inside = start != kOutside && first + i < panel.count[kSum];
      offsets[i] = is_inside ? start + own(locate(arguments, kSum, panel.first[kSum] + first + i)) : kOutside;
    }
    const Operand& operand = arguments.operands[slot];
    UNROLL for (int i = 0; i < kTerms; ++i) {
      using Parts = Packed<Bits, kParts<T>>;
      const Parts parts = offsets[i] != kOutside ? read<Parts>(operand.data + offsets[i]) : Parts{};
      UNROLL for (int part = 0; part < kParts<T>; ++part) {
        numbers[i][part] = parts.lanes[part] ^ (part > 0 && operand.conjugate ? kSign : 0);
      }
    }
  }

  DEVICE Offset own(const Offsets& offsets) const { return slot == kA ? offsets[kA] : offsets[kB]; }
};

// Combines `value` over the threads that share a line. Each call needs `shared` to itself.
template <class Combine>
DEVICE Bits across_line(Bits value, Bits (&shared)[kThreads / kWarpSize][kLines], Combine combine) {
  UNROLL for (int step = kLines; step < kWarpSize; step *= 2) value = combine(value, __shfl_xor_sync(~0u, value, step));
  if (threadIdx.x % kWarpSize < kLines) shared[threadIdx.x / kWarpSize][threadIdx.x % kLines] = value;
  __syncthreads();  // Every warp has written its share.
  value = 0;
  UNROLL for (const auto& of_warp : shared) value = combine(value, of_warp[threadIdx.x % kLines]);
  return value;
}

// The bits of the largest magnitude among this thread's numbers. A NaN is the largest of all.
DEVICE Bits largest_number(const Input& input) {
  Bits largest = 0;
  NO_UNROLL for (unsigned k = threadIdx.x / kLines * kTerms; k < input.panel.count[kSum]; k += kTermsAtOnce) {
    Bits numbers[kTerms][kParts<T>];
    input.load(k, numbers);
    UNROLL for (const auto& term : numbers) {
      UNROLL for (const Bits number : term) largest = max(largest, number & ~kSign);
    }
  }
  return largest;
}

// The magnitude of a number in the line's unit, to the nearest. It is entered in the line's account.
DEVICE Bits round_to_unit(Bits number, Line& line) {
  const Unpacked x(number);
  const int up = min(max(x.exponent - line.exponent, 0), 63), down = min(max(line.exponent - x.exponent, 0), 63);
  const Bits exact = x.significand << up, unit = Bits{1} << down;
  const Bits magnitude = (exact + unit / 2) >> down;
  line.rounded += (exact & (unit - 1)) != 0;
  line.norm += unsigned(magnitude >> kNormShift) + (exact != 0);
  return magnitude;
}

// A number below 2^20 with the residue of factor * (biased - 2^kIntegerBits).
template <unsigned kModulus, unsigned kFactor>
DEVICE unsigned fold_bytes(Bits biased) {
  constexpr unsigned kLow = byte_weights(kFactor, 0, kModulus), kHigh = byte_weights(kFactor, 32, kModulus);
  constexpr unsigned kUnbias = kModulus - kFactor * power_of_two(kIntegerBits, kModulus) % kModulus;
  return __dp4a(unsigned(biased), kLow, __dp4a(unsigned(biased >> 32), kHigh, kUnbias));
}

// Stores a word of each plane.
template <class T>
DEVICE void store_planes(const Bits (&numbers)[kTerms][kParts<T>], Line& line, std::uint8_t* place, Index plane_bytes) {
  const auto store = [&](int plane, auto byte_of_term) {
    unsigned word = 0;
    UNROLL for (int i = 0; i < kTerms; ++i) word += byte_of_term(i) << 8 * i;
    write(place + plane * plane_bytes, word);
  };

  Bits biased[kTerms][kParts<T>];
  store(kMagnitudePlane, [&](int i) {
    unsigned top_bits = 0;
    UNROLL for (int part = 0; part < kParts<T>; ++part) {
      const Bits magnitude = round_to_unit(numbers[i][part], line);
      biased[i][part] = (Bits{1} << kIntegerBits) + (numbers[i][part] & kSign ? -magnitude : magnitude);
      top_bits = max(top_bits, unsigned(magnitude >> kMagnitudeShift));
    }
    return top_bits;
  });

  for_each_modulus<T>([&](auto index) {
    constexpr int kIndex = decltype(index)::value;
    constexpr Modulus kModulus(modulus<T>(kIndex));
    const auto real = [&](int i) { return fold_bytes<modulus<T>(kIndex), 1>(biased[i][0]); };
    if constexpr (kIsComplex<T>) {
      constexpr unsigned kRoot = root_of_minus_one(kModulus.value), kLargeMultiple = kModulus.value << 15;
      const auto imaginary = [&](int i) { return fold_bytes<modulus<T>(kIndex), kRoot>(biased[i][1]); };
      store(residue_plane<T>(kIndex, 0), [&](int i) { return kModulus.residue(real(i) + imaginary(i)); });
      store(residue_plane<T>(kIndex, 1), [&](int i) { return kModulus.residue(real(i) + kLargeMultiple - imaginary(i)); });
    } else {
      store(residue_plane<T>(kIndex, 0), [&](int i) { return kModulus.residue(real(i)); });
    }
  });
}

extern "C" __global__ void __launch_bounds__(kThreads, 3)
    KERNEL_NAME(const GRID_CONSTANT Arguments arguments, const GRID_CONSTANT Panel panel) {
  __shared__ Bits shared[2][kThreads / kWarpSize][kLines];
  unsigned member = block_index(arguments);
  const int slot = member < panel.row_blocks ? kA : kB;
  if (slot == kB) member -= panel.row_blocks;
  const unsigned index = pop_digit(member, panel.pieces(slot, kTileSide) * (kTileSide / kLines)) * kLines + threadIdx.x % kLines;

  Input input{arguments, panel, slot, kOutside};
  if (index < panel.count[slot]) {
    const Offsets of_member = locate(arguments, kBatch, panel.first[kBatch] + member);
    input.start = input.own(locate(arguments, slot, panel.first[slot] + index, of_member));
  }

  const Bits largest = across_line(largest_number(input), shared[0], [](Bits x, Bits y) { return max(x, y); });
  const Unpacked top(largest);
  Line line{top.exponent + 64 - __clzll(top.significand) - kIntegerBits, largest < kInfinity};

  std::uint8_t* const slices = panel.slices<T>(slot, member, 0, index / kTileSide) + index % kTileSide * kTileDepth;
  const unsigned padded_depth = panel.pieces(kSum, kTileDepth) * kTileDepth;
  NO_UNROLL for (unsigned k = threadIdx.x / kLines * kTerms; k < padded_depth; k += kTermsAtOnce) {
    Bits numbers[kTerms][kParts<T>];
    input.load(k, numbers);
    store_planes<T>(numbers, line, slices + (k / kTileDepth * kSliceBytes + k % kTileDepth), panel.plane_bytes(slot));
  }

  const Bits sums = across_line(Bits(line.rounded) << 32 | line.norm, shared[1], [](Bits x, Bits y) { return x + y; });
  line.rounded = sums >> 32, line.norm = unsigned(sums);
  if (threadIdx.x < kLines && input.start != kOutside) panel.line(slot, member, index) = line;
}
