// The move: many copies and exchanges in one launch.
//
// One thread reads a unit from every source of a move before it writes that unit to any
// destination, and no other thread touches it. So a destination may be a source.

#include "guard.cuh"

constexpr int MaxThreads = 512;

// A Move's operands are consecutive addresses from first on: its sources, and then its
// destinations. One source goes to all destinations. Of two, each goes to its own.
//
// The bytes are head loose ones, then units that are aligned in every operand, and then
// the other loose ones.
struct Move {
  uint64_t units;
  uint16_t first;
  uint8_t sources, destinations;
  uint8_t unit, head, loose;
};

// A Notice asks the kernel to store value to a word of host memory when its work is done,
// unless word is 0. Kernels that may run at the same time have different slots.
struct Notice {
  uint64_t word;
  uint32_t value, slot;
};

constexpr int NoticeSlots = 64;

// The blocks of a slot's kernel that have finished. The last one leaves it at 0.
__device__ uint32_t finishedBlocks[NoticeSlots];

// Each block releases its writes to the last one, which releases them all to the host. These
// orders are cheaper than __threadfence and __threadfence_system, which are sequentially consistent.
INLINE void notify(const Notice& notice) {
  __syncthreads();
  if (threadIdx.x != 0) return;
  uint32_t others = gridDim.x * gridDim.y - 1, finished = 0;
  if (others > 0) {
    asm volatile("atom.acq_rel.gpu.inc.u32 %0, [%1], %2;"
                 : "=r"(finished)
                 : "l"(&finishedBlocks[notice.slot]), "r"(others)
                 : "memory");
  }
  if (finished == others) asm volatile("st.release.sys.u32 [%0], %1;" ::"l"(notice.word), "r"(notice.value) : "memory");
}

// MoveArgs is mirrored by moveArgs in accel/cuda.
template <int Moves>
struct MoveArgs {
  Guard guard;  // of the entries that have one
  uint64_t verdict;
  Notice notice;
  Move moves[Moves];
  uint64_t addresses[3 * Moves];
};

template <class T>
INLINE void moveOne(const Move& m, const uint64_t* operands, uint64_t offset) {
  T x = load<T>(operands[0] + offset);
  T y = m.sources == 2 ? load<T>(operands[1] + offset) : x;
  store(operands[m.sources] + offset, x);
#pragma unroll 1
  for (int i = 1; i < m.destinations; i++) store(operands[m.sources + i] + offset, y);
}

template <class T>
INLINE void moveUnits(const Move& m, const uint64_t* operands) {
  uint64_t stride = uint64_t(gridDim.x) * blockDim.x;
#pragma unroll 1
  for (uint64_t i = uint64_t(blockIdx.x) * blockDim.x + threadIdx.x; i < m.units; i += stride) {
    moveOne<T>(m, operands, m.head + i * sizeof(T));
  }
}

// blockIdx.y is the move. A GPU starts blocks in the order of their indexes, so the moves
// begin in the order in which they are listed.
template <int Moves>
INLINE void move(const MoveArgs<Moves>& args) {
  const Move& m = args.moves[blockIdx.y];
  const uint64_t* operands = &args.addresses[m.first];
  switch (m.unit) {
    case 16: moveUnits<uint4>(m, operands); break;
    case 8: moveUnits<uint2>(m, operands); break;
    case 4: moveUnits<uint32_t>(m, operands); break;
    case 2: moveUnits<uint16_t>(m, operands); break;
    default: moveUnits<uint8_t>(m, operands);
  }
  if (blockIdx.x == 0 && threadIdx.x < m.loose) {
    moveOne<uint8_t>(m, operands, threadIdx.x < m.head ? threadIdx.x : threadIdx.x + m.units * m.unit);
  }
}

// The entries are named for the most moves that they take. A launch copies the whole
// argument, so the small one starts sooner. The large one's is just under the 4 KiB
// that every driver allows.
#define ENTRY(Moves)                                                          \
  extern "C" __global__ void __launch_bounds__(MaxThreads)                    \
      move_##Moves(const __grid_constant__ MoveArgs<Moves> args) {            \
    if (skips(args.verdict)) return;                                          \
    move(args);                                                               \
    if (args.notice.word != 0) notify(args.notice);                           \
  }                                                                           \
  extern "C" __global__ void __launch_bounds__(MaxThreads)                    \
      move_##Moves##_guarded(const __grid_constant__ MoveArgs<Moves> args) {  \
    guarded(args.guard, [&] { move(args); });                                 \
  }
ENTRY(8)
ENTRY(100)

// These come before and after work that is several kernels, or one that has no guard of its
// own. Each is one block of two warps.
extern "C" __global__ void guard_enter(const __grid_constant__ Guard guard) { arrive(guard, true); }

extern "C" __global__ void guard_leave(const __grid_constant__ Guard guard) {
  uint64_t at = stateOf(guard, guard.rank) + VerdictAt;
  uint32_t verdict = load<uint32_t>(at);
  __syncthreads();
  if (threadIdx.x == 0) store(at, 0u);
  leave(guard, verdict);
}
