// The guard: ranks that share a GPU all launch the same kernel, and the last to arrive does
// the work for all, unless the host has aborted it. No kernel waits for another.
//
// Type Guard of internal/offload/driver is the contract, and has the layouts below.
#pragma once

#include "lanes.cuh"

struct Guard {
  uint64_t words, state, ticket;
  uint32_t rank, ranks;
};

constexpr int GuardLine = 128;

// The offsets in a rank's line of words, which is in host memory.
enum : int { AbortAt = 0, BegunAt = 4, EndedAt = 8, BusyAt = 12, FlagAt = 16, FinishedAt = 24, ExitedAt = 32 };

// The first line of state holds the runs so far in its upper 16 bits, and in the lower the
// ranks that have arrived since. These are the offsets in a rank's line, which follows.
enum : int { VerdictAt = 0, TicketAt = 8, ExitsAt = 64 };
enum : uint32_t { Undecided = 0, Work = 1, Skip = 2, AbortedRun = 1 << 16 };

INLINE uint64_t wordsOf(const Guard& g, uint32_t rank) { return g.words + rank * GuardLine; }
INLINE uint64_t stateOf(const Guard& g, uint32_t rank) { return g.state + (1 + rank) * GuardLine; }

INLINE void post(uint64_t word, uint32_t value) {
  asm volatile("st.relaxed.sys.global.u32 [%0], %1;" ::"l"(word), "r"(value) : "memory");
}

INLINE void post(uint64_t word, uint64_t value) {
  asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}

INLINE uint32_t acquire(uint64_t word) {
  uint32_t value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
  return value;
}

INLINE uint32_t blockCount() { return gridDim.x * gridDim.y; }

// arrive is called by all threads of one block, and reports whether this rank does the work.
// Reading host memory takes a microsecond, and much longer if many blocks do it. So one thread
// does, while another warp counts the arrival.
INLINE bool arrive(const Guard& g, bool publishes) {
  uint32_t aborted = 0, before = 0;
  if (threadIdx.x == 32) {
    asm volatile("ld.relaxed.sys.global.u32 %0, [%1];" : "=r"(aborted) : "l"(wordsOf(g, g.rank) + AbortAt) : "memory");
  }
  if (threadIdx.x == 0) {
    store(stateOf(g, g.rank) + TicketAt, g.ticket);
    asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;" : "=r"(before) : "l"(g.state) : "memory");
  }
  aborted = __syncthreads_or(aborted);
  bool last = threadIdx.x == 0 && (before & 0xffff) == g.ranks - 1;
  if (threadIdx.x == 0) {
    uint32_t run = ((before >> 16) + 1) & 0xffff;
    bool works = last && !aborted;
    if (last) store(g.state, run << 16);
    if (publishes) {
      asm volatile("st.release.gpu.global.u32 [%0], %1;" ::"l"(stateOf(g, g.rank) + VerdictAt), "r"(works ? Work : Skip) : "memory");
    }
    if (works) post(wordsOf(g, g.rank) + BusyAt, 1u);
    post(wordsOf(g, g.rank) + BegunAt, aborted ? AbortedRun : run);
  }
  return __syncthreads_or(last) && !aborted;
}

// enter reports whether the block is to work. A GPU starts a kernel's first block first, so
// the others can wait for its verdict.
__device__ __noinline__ bool enter(Guard g) {
  if (blockIdx.x + blockIdx.y == 0) return arrive(g, blockCount() > 1);
  uint32_t verdict = Undecided;
  while (threadIdx.x == 0 && verdict == Undecided) verdict = acquire(stateOf(g, g.rank) + VerdictAt);
  return __syncthreads_or(verdict == Work);
}

// leave counts the block. The last one tells every rank that the work is done, if it is, and
// leaves the state ready for the next run.
__device__ __noinline__ void leave(Guard g, bool worked) {
  __syncthreads();
  if (threadIdx.x >= warpSize) return;
  uint64_t state = stateOf(g, g.rank), words = wordsOf(g, g.rank);
  uint32_t others = blockCount() - 1, before = 0;
  if (threadIdx.x == 0 && others > 0) {
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;" : "=r"(before) : "l"(state + ExitsAt), "r"(others) : "memory");
  }
  if (__shfl_sync(~0u, before, 0) != others) return;
  uint32_t run = load<uint32_t>(g.state) >> 16, rank = threadIdx.x;
  uint64_t ticket = rank < g.ranks ? load<uint64_t>(stateOf(g, rank) + TicketAt) : 0;
  if (threadIdx.x == 0) store<uint32_t>(state + VerdictAt, Undecided);
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
#pragma unroll 1
  while (worked && rank < g.ranks) {
    post(wordsOf(g, rank) + (ticket != 0 ? FinishedAt : FlagAt), ticket != 0 ? ticket : 1);
    post(wordsOf(g, rank) + EndedAt, run);
    rank += warpSize;
    if (rank < g.ranks) ticket = load<uint64_t>(stateOf(g, rank) + TicketAt);
  }
  if (threadIdx.x == 0 && worked) post(words + BusyAt, 0u);
  if (threadIdx.x == 0 && g.ticket != 0) post(words + ExitedAt, g.ticket);
}

// guarded runs a kernel's work under a guard. That takes registers, so only some entries do it.
template <class F>
INLINE void guarded(const Guard& g, F work) {
  bool works = enter(g);
  if (works) work();
  leave(g, works);
}

// The other entries can be put between the kernels guard_enter and guard_leave. They then get
// the address of the verdict, and otherwise 0.
INLINE bool skips(uint64_t verdict) { return verdict != 0 && load<uint32_t>(verdict) != Work; }
