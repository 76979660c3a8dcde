// Exact sums of floats and of their products.
//
// A term is an integer times a power of two. A thread adds it to a fixed-point number in shared
// memory, in words of 32 bits, for which atomic additions are native. Each lane of a warp has a
// column of words in a bank of its own, so the time does not depend on the values. Each sign has
// one too, so that carries seldom go far. Blocks add their columns to the state in device memory,
// and the last block turns that into an exact.Sum of internal/fold/exact.

#include "lanes.cuh"

constexpr int MaxThreads = 1024, WarpSize = 32, PacketBytes = 16;

// The layout of an exact.Sum: its digits, the count of terms, and then a count for each Mark.
constexpr int UnitExponent = -2148, Digits = 67;
enum Mark : int { NaN, PlusInfinity, MinusInfinity, Positive, Marks };

// State is zeros between kernels. It takes at most driver.AccumulateStateSize bytes.
struct State {
  unsigned long long words[2 * Digits];  // signed, and 32 bits apart
  uint32_t marks, finishedBlocks;
};

// AccumulateArgs is mirrored by accumulateArgs in accel/cuda. The elements are head loose ones,
// then packets that are aligned in both operands, and then the other loose ones.
struct AccumulateArgs {
  uint64_t head, packets, loose;
  uint64_t x, y, sum, state;
};

// A Float is the bits of an IEEE 754 number. If it is finite, its magnitude is its significand
// times 2^(MinExponent + scale).
template <class Bits, int FractionBits>
struct Float {
  static constexpr int Precision = FractionBits + 1;
  static constexpr uint32_t NotFinite = (1 << (8 * sizeof(Bits) - Precision)) - 1;
  static constexpr int MinExponent = 1 - int(NotFinite / 2) - FractionBits, MaxScale = NotFinite - 2;

  Bits bits;

  INLINE uint32_t high() const { return bits >> (8 * sizeof(Bits) - 32); }
  INLINE uint32_t field() const { return high() >> FractionBits % 32 & NotFinite; }
  INLINE uint32_t scale() const { return max(field(), 1u) - 1; }
  INLINE Bits fraction() const { return bits & ((Bits(1) << FractionBits) - 1); }
  INLINE Bits significand() const { return fraction() | Bits(min(field(), 1u)) << FractionBits; }
  INLINE bool isNaN() const { return field() == NotFinite && fraction() != 0; }
  INLINE bool isZero() const { return Bits(bits << 1) == 0; }
};

using Float32 = Float<uint32_t, 23>;
using Float64 = Float<uint64_t, 52>;

// An Adder is one thread's part in the sum of terms that have one or two factors of type F.
template <class F, int Factors>
struct Adder {
  static constexpr int TermBits = Factors * F::Precision;
  // The columns begin at a word of the state, and have room for 2^64 terms.
  static constexpr int Lowest = Factors * F::MinExponent - UnitExponent, FirstWord = Lowest / 32;
  static constexpr int Rows = (Lowest % 32 + Factors * F::MaxScale + TermBits + 64) / 32 + 1;
  static_assert(FirstWord + Rows <= 2 * Digits);

  using Row = uint32_t[2][WarpSize];  // by sign and lane

  Row* rows;
  uint32_t marks = 0, signs = ~0u;  // the latter has the top bit that all terms have

  // add ignores y unless there are two factors.
  INLINE void add(F x, F y) {
    uint32_t high = Factors == 2 ? x.high() ^ y.high() : x.high();
    signs &= high;
    if (x.field() == F::NotFinite || (Factors == 2 && y.field() == F::NotFinite)) {
      bool nan = x.isNaN() || (Factors == 2 && (y.isNaN() || x.isZero() || y.isZero()));
      marks |= 1 << (nan ? NaN : PlusInfinity + (high >> 31));
      return;
    }
    using Magnitude = std::conditional_t<(TermBits > 64), unsigned __int128, uint64_t>;
    Magnitude magnitude = x.significand();
    uint32_t position = Lowest % 32 + x.scale();
    if constexpr (Factors == 2) {
      magnitude *= y.significand();
      position += y.scale();
    }
    addAt(&rows[position / 32][high >> 31][threadIdx.x % WarpSize], magnitude, position);
  }

  // addAt adds a magnitude, shifted left by shift modulo 32, to a column from a word on. Whoever
  // makes a word wrap adds the carry to the next.
  template <class Magnitude>
  static INLINE void addAt(uint32_t* word, Magnitude magnitude, uint32_t shift) {
    constexpr int Stride = sizeof(Row) / sizeof(uint32_t);
    uint32_t below = 0, carry = 0;
    EACH(i, (TermBits + 31 + 31) / 32) {
      uint32_t part = 32 * i < TermBits ? uint32_t(magnitude >> (32 * i % (8 * sizeof magnitude))) : 0;
      uint64_t digit = uint64_t(__funnelshift_l(below, part, shift)) + carry;
      carry = (atomicAdd(word, uint32_t(digit)) + digit) >> 32;
      below = part;
      word += Stride;
    }
    for (; carry != 0; word += Stride) carry = atomicAdd(word, 1u) == ~0u;
  }

  // addPackets loads each packet while it adds the one before.
  INLINE void addPackets(const AccumulateArgs& args, uint64_t first, uint64_t stride) {
    constexpr int N = PacketBytes / sizeof(F);
    uint4 x, y = {};
    auto fetch = [&](uint64_t i) {
      if (i >= args.packets) return;
      uint64_t offset = args.head * sizeof(F) + i * PacketBytes;
      x = load<uint4>(args.x + offset);
      if (Factors == 2) y = load<uint4>(args.y + offset);
    };
    fetch(first);
#pragma unroll 1
    for (uint64_t i = first; i < args.packets; i += stride) {
      auto xs = bitCast<Lanes<F, N>>(x), ys = bitCast<Lanes<F, N>>(y);
      fetch(i + stride);
      EACH(lane, N) add(xs.at[lane], ys.at[lane]);
    }
  }

  INLINE void addLoose(const AccumulateArgs& args, uint64_t first, uint64_t stride) {
#pragma unroll 1
    for (uint64_t i = first; i < args.loose; i += stride) {
      uint64_t offset = i * sizeof(F) + (i < args.head ? 0 : args.packets * PacketBytes);
      add(load<F>(args.x + offset), Factors == 2 ? load<F>(args.y + offset) : F{});
    }
  }

  // flush adds what the whole block has gathered to the state.
  INLINE void flush(State* state) {
    marks |= ~signs >> 31 << Positive;
    uint32_t all = 0;
    EACH(mark, Marks) all |= (__syncthreads_or(marks >> mark & 1) != 0) << mark;
    if (threadIdx.x == 0 && all != 0) atomicOr(&state->marks, all);
    if (threadIdx.x >= Rows) return;
    const Row& row = rows[threadIdx.x];
    unsigned long long total = 0;
#pragma unroll 8
    for (int i = 0; i < WarpSize; i++) {
      uint32_t lane = (threadIdx.x + i) % WarpSize;  // so that each thread reads another bank
      total += uint64_t(row[0][lane]) - row[1][lane];
    }
    if (total != 0) atomicAdd(&state->words[FirstWord + threadIdx.x], total);
  }
};

// finish has the last block write the sum and clear the state.
INLINE void finish(State* state, uint64_t sum, uint64_t terms) {
  __threadfence();
  __syncthreads();
  bool last = threadIdx.x == 0 && atomicInc(&state->finishedBlocks, gridDim.x - 1) == gridDim.x - 1;
  if (!__syncthreads_or(last)) return;
  __threadfence();
  uint32_t i = threadIdx.x;
  __int128 limb = terms;
  if (i > Digits + Marks) return;
  if (i < Digits) {
    int64_t lower = atomicExch(&state->words[2 * i], 0), upper = atomicExch(&state->words[2 * i + 1], 0);
    limb = __int128(upper) * (int64_t(1) << 32) + lower;
  } else if (i > Digits) {
    uint32_t mark = 1 << (i - Digits - 1);
    limb = (atomicAnd(&state->marks, ~mark) & mark) != 0;
  }
  store(sum + i * sizeof limb, bitCast<uint4>(limb));
}

// A block has at least as many threads as there are rows, and as a sum has limbs.
template <class F, int Factors>
INLINE void accumulate(const AccumulateArgs& args) {
  using A = Adder<F, Factors>;
  __shared__ typename A::Row rows[A::Rows];
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < A::Rows * WarpSize; i += blockDim.x) {
    EACH(sign, 2) rows[i / WarpSize][sign][i % WarpSize] = 0;
  }
  __syncthreads();
  A adder{rows};
  uint64_t first = uint64_t(blockIdx.x) * blockDim.x + threadIdx.x, stride = uint64_t(gridDim.x) * blockDim.x;
  adder.addPackets(args, first, stride);
  adder.addLoose(args, first, stride);
  State* state = static_cast<State*>(__cvta_global_to_generic(args.state));
  adder.flush(state);
  finish(state, args.sum, args.loose + args.packets * (PacketBytes / sizeof(F)));
}

#define ENTRY(name, F, Factors)                                        \
  extern "C" __global__ void __launch_bounds__(MaxThreads)             \
      accumulate_##name(const __grid_constant__ AccumulateArgs args) { \
    accumulate<F, Factors>(args);                                      \
  }
ENTRY(float32, Float32, 1)
ENTRY(float64, Float64, 1)
ENTRY(float32_products, Float32, 2)
ENTRY(float64_products, Float64, 2)
