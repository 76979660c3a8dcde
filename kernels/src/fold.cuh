// The fold: many sources in, many destinations out, one pass.
//
// One thread reads an element from every source before it writes that element to
// any destination, and no other thread touches it. So a destination may be a source.
#pragma once

#include "formats.cuh"
#include "guard.cuh"
#include "operators.cuh"

constexpr int MaxOperands = 16;
constexpr int MaxThreads = 512;
constexpr int ScanThreads = 128;  // so that a packet of each source fits in a block's shared memory

// An Extent says how some elements are cut up. A packet is as many elements as fill
// 16 bytes of the wider of source and destination. The elements are head loose ones,
// then the packets, which are aligned in every operand, then the other loose ones.
struct Extent {
  uint64_t head, packets, loose;
};

// Args is mirrored by foldArgs in accel/cuda. If ranks is 0, an average multiplies by the float or
// double whose bits are in factor.
struct Args {
  uint64_t verdict;
  Extent extent;
  uint64_t ranks;
  uint32_t sources, destinations;
  uint64_t src[MaxOperands], dst[MaxOperands];
  uint64_t factor;
};

struct Part {
  Extent extent;
  uint64_t first;  // element of the sources
};

// PartsArgs is mirrored by partsArgs in accel/cuda. blockIdx.y is the part, and its fold
// goes to the destination of that index. If there are several parts, args.destinations is 1.
//
// If rows is not 0, there are no parts, and the vectors are those of a table in host memory. Each
// of its rows is an Extent of under 2^31 elements, and then the addresses of the sources and of
// the destinations.
struct PartsArgs {
  Args args;
  uint64_t table, rows;
  Part parts[MaxOperands];
};

// GuardedArgs is mirrored by guardedArgs in accel/cuda.
struct GuardedArgs {
  PartsArgs all;
  Guard guard;
};

// In a scan, each thread keeps what it has read of every source here, so that it reads
// none twice. The launch gives 16 bytes for each source and thread.
extern __shared__ uint4 kept[];

constexpr int ExtentWords = sizeof(Extent) / sizeof(uint64_t);

// The row of a table that a block is working on.
__shared__ uint64_t row[ExtentWords + 2 * MaxOperands];

// An Entry is one of the kernels that a fold has.
enum class Entry {
  Two,   // for up to two sources: it needs the fewest registers, so more of its threads are resident
  Many,  // for any number, and for parts
  Rows,  // for any number in a table; it is part of the same kernel, and needs no more registers than Many
  Scan,  // destination i gets the fold of sources 0 to i
};

// Piece folds one packet, or one loose element.
template <class Op, class In, class Out, Entry E, bool Packed>
struct Piece {
  using Src = typename In::Stored;
  using Dst = typename Out::Stored;
  static constexpr int PacketLanes = 16 / (sizeof(Src) > sizeof(Dst) ? sizeof(Src) : sizeof(Dst));
  static constexpr int N = Packed ? PacketLanes : 1;
  using Values = Lanes<typename Op::Value, N>;
  template <class T>
  using Moved = std::conditional_t<Packed, Word<N * sizeof(T)>, T>;

  const Args& args;
  uint64_t srcElement, dstElement;

  INLINE uint64_t src(int i) const { return E == Entry::Rows ? row[ExtentWords + i] : args.src[i]; }
  INLINE uint64_t dst(int i) const { return E == Entry::Rows ? row[ExtentWords + args.sources + i] : args.dst[i]; }

  static INLINE Moved<Src>& keptOf(int i) { return *reinterpret_cast<Moved<Src>*>(&kept[i * blockDim.x + threadIdx.x]); }
  INLINE Moved<Src> fetch(int i) const { return load<Moved<Src>>(src(i) + srcElement * sizeof(Src)); }
  INLINE void write(int i, Moved<Dst> x) const { store(dst(i) + dstElement * sizeof(Dst), x); }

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

  // subtree reduces up to Span sources from first on, and none from end on. Pairing
  // neighbours and carrying the odd one up is the same as halving a power of two and
  // skipping what is absent. Four loads are in flight at once, or two in a row of a table;
  // the levels above are loops, to keep the code small.
  template <int Span>
  INLINE Values subtree(int first, int end) const {
    int count = end - first;
    if constexpr (Span <= (E == Entry::Rows ? 2 : 4)) {
      Moved<Src> raw[Span];
      EACH(i, Span) if (i == 0 || i < count) raw[i] = E == Entry::Scan ? keptOf(first + i) : fetch(first + i);
      return loaded<Span>(raw, count);
    } else {
      Values x;
#pragma unroll 1
      for (int skip = 0;; skip = Span / 2) {
        Values y = subtree<Span / 2>(first + skip, end);
        if (skip) return combine(x, y);
        if (count <= Span / 2) return y;
        x = y;
      }
    }
  }

  // keep reads every source, four at a time.
  INLINE void keep() const {
#pragma unroll 1
    for (int first = 0; first < args.sources; first += 4) {
      Moved<Src> raw[4];
      EACH(i, 4) if (first + i < args.sources) raw[i] = fetch(first + i);
      EACH(i, 4) if (first + i < args.sources) keptOf(first + i) = raw[i];
    }
  }

  INLINE Moved<Dst> result(int sources, uint64_t ranks) const {
    Values x = subtree<(E == Entry::Two ? 2 : MaxOperands)>(0, sources);
    Op::finish(x, ranks, args.factor);
    return bitCast<Moved<Dst>>(Out::encode(x));
  }

  INLINE void fold() const {
    if constexpr (E == Entry::Scan) {
      keep();
#pragma unroll 1
      for (int i = 0; i < args.sources; i++) write(i, result(i + 1, args.ranks == 0 ? 0 : i + 1));
    } else {
      Moved<Dst> x = result(args.sources, args.ranks);
      write(E == Entry::Many ? blockIdx.y : 0, x);
#pragma unroll 1
      for (int i = 1; i < args.destinations; i++) write(i, x);
    }
  }
};

// fold works on the elements of an extent, which start at element first of the sources. The threads
// of the whole grid share them, or those of the block if they are a row.
template <class Op, class In, class Out, Entry E>
INLINE void fold(const Args& args, const Extent& extent, uint64_t first) {
  using Packet = Piece<Op, In, Out, E, true>;
  using Element = Piece<Op, In, Out, E, false>;
  using Index = std::conditional_t<E == Entry::Rows, uint32_t, uint64_t>;
  Index stride = Index(E == Entry::Rows ? 1 : gridDim.x) * blockDim.x;
  Index i = Index(E == Entry::Rows ? 0 : blockIdx.x) * blockDim.x + threadIdx.x;
#pragma unroll 1
  for (; i < Index(extent.packets); i += stride) {
    Index at = extent.head + i * Packet::N;
    Packet{args, first + at, at}.fold();
  }
#pragma unroll 1
  for (i -= extent.packets; i < Index(extent.loose); i += stride) {
    Index at = i < extent.head ? i : i + extent.packets * Packet::N;
    Element{args, first + at, at}.fold();
  }
}

// foldMany works on the block's part, or on its rows of the table. Unless the kernel is guarded,
// there is a block for each row.
template <class Op, class In, class Out, bool Guarded>
INLINE void foldMany(const PartsArgs& all) {
  if (all.rows == 0) {
    const Part& part = all.parts[blockIdx.y];
    fold<Op, In, Out, Entry::Many>(all.args, part.extent, part.first);
    return;
  }
  uint32_t words = ExtentWords + all.args.sources + all.args.destinations;
#pragma unroll 1
  for (uint32_t index = blockIdx.x; index < uint32_t(all.rows); index += gridDim.x) {
    __syncthreads();
    if (threadIdx.x < words) row[threadIdx.x] = load<uint64_t>(all.table + (uint64_t(index) * words + threadIdx.x) * 8);
    __syncthreads();
    fold<Op, In, Out, Entry::Rows>(all.args, *reinterpret_cast<const Extent*>(row), 0);
    if (!Guarded) return;
  }
}

#define KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)

// These two entries are named for the most sources that they take. Unless the second says how many
// of its blocks must be resident, the compiler spills registers to make room for more.
#define FOLDS(name, Op, In, Out, Blocks)                                         \
  KERNEL(MaxThreads) name##_2(const __grid_constant__ Args args) {               \
    if (skips(args.verdict)) return;                                             \
    fold<Op, In, Out, Entry::Two>(args, args.extent, 0);                         \
  }                                                                              \
  KERNEL(MaxThreads, Blocks) name##_16(const __grid_constant__ PartsArgs all) {  \
    if (skips(all.args.verdict)) return;                                         \
    foldMany<Op, In, Out, false>(all);                                           \
  }

// A fold from elements to elements also has a scan.
#define ENTRIES(name, Op, Format)                                          \
  FOLDS(name, Op, Format, Format, 1)                                       \
  KERNEL(ScanThreads, 4) name##_scan(const __grid_constant__ Args args) {  \
    if (skips(args.verdict)) return;                                       \
    fold<Op, Format, Format, Entry::Scan>(args, args.extent, 0);           \
  }

// Sums, and averages of floats, have an entry with a guard of its own, which saves two launches.
#define GUARDED(name, Op, In, Out)                                                  \
  KERNEL(MaxThreads, 1) name##_guarded(const __grid_constant__ GuardedArgs args) {  \
    guarded(args.guard, [&] { foldMany<Op, In, Out, true>(args.all); });            \
  }
