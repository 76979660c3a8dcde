// The fold: many sources in, many destinations out, one pass.
//
// One thread reads an element from every source before it writes that element to
// any destination, and no other thread touches it. So a destination may be a source.
#pragma once

#include "formats.cuh"
#include "operators.cuh"

constexpr int MaxOperands = 16;
constexpr int MaxThreads = 512;

// Args is mirrored by foldArgs in accel/cuda.
//
// A packet is as many elements as fill 16 bytes of the wider of source and
// destination. The elements are head loose ones, then the packets, which are aligned
// in every operand, then the other loose ones.
struct Args {
  uint64_t head, packets, loose;
  uint64_t ranks;
  uint32_t sources, destinations;
  uint64_t src[MaxOperands], dst[MaxOperands];
};

// Piece folds one packet, or one loose element.
template <class Op, class In, class Out, bool Packed>
struct Piece {
  using Src = typename In::Stored;
  using Dst = typename Out::Stored;
  static constexpr int PacketLanes = 16 / (sizeof(Src) > sizeof(Dst) ? sizeof(Src) : sizeof(Dst));
  static constexpr int N = Packed ? PacketLanes : 1;
  using Values = Lanes<typename Op::Value, N>;
  template <class T>
  using Moved = std::conditional_t<Packed, Word<N * sizeof(T)>, T>;

  const Args& args;
  uint64_t element;

  INLINE Moved<Src> read(int i) const { return load<Moved<Src>>(args.src[i] + element * sizeof(Src)); }
  INLINE void write(int i, Moved<Dst> x) const { store(args.dst[i] + element * sizeof(Dst), x); }

  static INLINE Values combine(Values x, Values y) {
    EACH(i, N) x.at[i] = Op::combine(x.at[i], y.at[i]);
    return x;
  }

  // loaded reduces up to Span sources that are in registers; there are count of them.
  template <int Span>
  static INLINE Values loaded(const Moved<Src>* raw, int count) {
    if constexpr (Span == 1) {
      Values x = In::decode(bitCast<Lanes<Src, N>>(*raw));
      EACH(i, N) x.at[i] = Op::enter(x.at[i]);
      return x;
    } else {
      Values x = loaded<Span / 2>(raw, count);
      if (count > Span / 2) x = combine(x, loaded<Span / 2>(raw + Span / 2, count - Span / 2));
      return x;
    }
  }

  // subtree reduces up to Span sources from first on. Pairing neighbours and carrying
  // the odd one up is the same as halving a power of two and skipping what is absent.
  // Four loads are in flight at once; the levels above are loops, to keep the code small.
  template <int Span>
  INLINE Values subtree(int first) const {
    int count = args.sources - first;
    if constexpr (Span <= 4) {
      Moved<Src> raw[Span];
      EACH(i, Span) if (i == 0 || i < count) raw[i] = read(first + i);
      return loaded<Span>(raw, count);
    } else {
      Values x;
#pragma unroll 1
      for (int skip = 0;; skip = Span / 2) {
        Values y = subtree<Span / 2>(first + skip);
        if (skip) return combine(x, y);
        if (count <= Span / 2) return y;
        x = y;
      }
    }
  }

  template <int Span>
  INLINE void fold() const {
    Values x = subtree<Span>(0);
    Op::finish(x, args.ranks);
    auto result = bitCast<Moved<Dst>>(Out::encode(x));
    write(0, result);
#pragma unroll 1
    for (int i = 1; i < args.destinations; i++) write(i, result);
  }
};

template <class Op, class In, class Out, int Span>
INLINE void fold(const Args& args) {
  using Packet = Piece<Op, In, Out, true>;
  using Element = Piece<Op, In, Out, false>;
  uint64_t stride = uint64_t(gridDim.x) * blockDim.x;
  uint64_t i = uint64_t(blockIdx.x) * blockDim.x + threadIdx.x;
#pragma unroll 1
  for (; i < args.packets; i += stride) {
    Packet{args, args.head + i * Packet::N}.template fold<Span>();
  }
#pragma unroll 1
  for (i -= args.packets; i < args.loose; i += stride) {
    Element{args, i < args.head ? i : i + args.packets * Packet::N}.template fold<Span>();
  }
}

// Each fold has two entries, named for the most sources that they take. The one for
// two needs fewer registers, so more of its threads are resident to hide latency.
#define ENTRY(name, Op, In, Out, Span)                                      \
  extern "C" __global__ void __launch_bounds__(MaxThreads)                  \
      name##_##Span(const __grid_constant__ Args args) {                    \
    fold<Op, In, Out, Span>(args);                                          \
  }
#define ENTRIES(name, Op, In, Out) ENTRY(name, Op, In, Out, 2) ENTRY(name, Op, In, Out, 16)
