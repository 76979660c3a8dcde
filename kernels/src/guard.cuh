// The guard: ranks that share a GPU all launch the same kernel, and the last to arrive does
// the work for all, unless the host has aborted it. No kernel waits for another.
//
// Type Guard of internal/offload/driver is the contract, and has the layouts below.
#pragma once

#include "lanes.cuh"

struct Guard {
  uint64_t words, state, ticket, abortLag;
  uint32_t rank, ranks;
};

constexpr int GuardLine = 128;

// The offsets in a rank's line of words, which is in host memory.
enum : int { AbortAt = 0, BegunAt = 4, EndedAt = 8, BusyAt = 12, FlagAt = 16, FinishedAt = 24, ExitedAt = 32 };

// The first line of state holds the runs so far in its upper 16 bits, and in the lower the
// ranks that have arrived since. These are the offsets in a rank's line, which follows.
enum : int { VerdictAt = 0, TicketAt = 8, AbortReadAt = 16 };

// A verdict has the number of the run in its upper 16 bits, and one of these. The bits below
// them count the blocks that have left. Between a rank's runs the word is 0.
enum : uint32_t { Work = 1 << 14, Skip = 1 << 15 };

constexpr uint32_t AbortedRun = 1 << 16;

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

INLINE void fence() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

INLINE uint32_t blockCount() { return gridDim.x * gridDim.y; }

// Reading host memory takes a microsecond, which is a tenth of a short run. So a run does not
// read the abort word if one just before it has.
INLINE bool isAborted(const Guard& g) {
  uint64_t readAt = stateOf(g, g.rank) + AbortReadAt, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)::"memory");
  if (now - load<uint64_t>(readAt) < g.abortLag) return false;
  uint32_t aborted;
  asm volatile("ld.relaxed.sys.global.u32 %0, [%1];" : "=r"(aborted) : "l"(wordsOf(g, g.rank) + AbortAt) : "memory");
  if (!aborted) store(readAt, now);
  return aborted;
}

// The upper half of the flag is the host's.
INLINE void clearFlag(const Guard& g) {
  if (g.ticket == 0) post(wordsOf(g, g.rank) + FlagAt, 0u);
}

INLINE bool isLast(const Guard& g, uint32_t arrivals) { return (arrivals & 0xffff) == g.ranks - 1; }

// countArrival returns the first word of the state as this rank has found it. A rank that sees
// all the others there has nothing to tell them, and saves the release.
INLINE uint32_t countArrival(const Guard& g) {
  uint32_t before = acquire(g.state);
  if (isLast(g, before)) return before;
  store(stateOf(g, g.rank) + TicketAt, g.ticket);
  clearFlag(g);
  asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;" : "=r"(before) : "l"(g.state) : "memory");
  return before;
}

// arrive is called by all threads of one block, and returns the verdict to the first. That one
// counts the arrival, while a thread of another warp looks for an abort. Many blocks that read
// host memory would take much longer than one.
INLINE uint32_t arrive(const Guard& g, bool publishes) {
  bool aborted = threadIdx.x == 32 && isAborted(g);
  uint32_t before = threadIdx.x == 0 ? countArrival(g) : 0;
  aborted = __syncthreads_or(aborted);
  if (threadIdx.x != 0) return 0;
  bool last = isLast(g, before), works = last && !aborted;
  uint32_t run = ((before >> 16) + 1) & 0xffff, verdict = run << 16 | (works ? Work : Skip);
  if (publishes) {
    asm volatile("st.release.gpu.global.u32 [%0], %1;" ::"l"(stateOf(g, g.rank) + VerdictAt), "r"(verdict) : "memory");
  }
  if (last) store(g.state, run << 16);
  if (last && aborted) clearFlag(g);
  if (works) post(wordsOf(g, g.rank) + BusyAt, 1u);
  post(wordsOf(g, g.rank) + BegunAt, aborted ? AbortedRun : run);
  return verdict;
}

// enter returns the verdict. A GPU starts a kernel's first block first, so the others can wait for it.
__device__ __noinline__ uint32_t enter(Guard g) {
  __shared__ uint32_t ofBlock;
  uint32_t verdict = blockIdx.x + blockIdx.y == 0 ? arrive(g, blockCount() > 1) : 0;
  if (threadIdx.x == 0) {
    while (verdict == 0) verdict = acquire(stateOf(g, g.rank) + VerdictAt);
    ofBlock = verdict & ~(Work - 1);
  }
  __syncthreads();
  return ofBlock;
}

INLINE uint64_t ticketOf(const Guard& g, uint32_t rank) {
  return rank == g.rank ? g.ticket : load<uint64_t>(stateOf(g, rank) + TicketAt);
}

// isLastBlock is called by a block's first thread. It releases the block's results. The count of
// the last block wraps around, which clears the verdict.
INLINE bool isLastBlock(const Guard& g, uint32_t verdict) {
  uint32_t others = blockCount() - 1, before;
  if (others == 0) {
    fence();
    return true;
  }
  asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
               : "=r"(before)
               : "l"(stateOf(g, g.rank) + VerdictAt), "r"(verdict + others)
               : "memory");
  return before == verdict + others;
}

// In leave, the last block tells every rank that the work is done, if it is. Each block reads the
// tickets beforehand, while it waits for its stores.
__device__ __noinline__ void leave(Guard g, uint32_t verdict) {
  uint32_t rank = threadIdx.x, told = verdict & Work ? g.ranks : 0;
  uint64_t ticket = rank < min(told, warpSize) ? ticketOf(g, rank) : 0;
  __syncthreads();
  if (threadIdx.x >= warpSize || !__any_sync(~0u, threadIdx.x == 0 && isLastBlock(g, verdict))) return;
  __syncwarp();  // the vote orders no memory
#pragma unroll 1
  while (rank < told) {
    post(wordsOf(g, rank) + (ticket != 0 ? FinishedAt : FlagAt), ticket != 0 ? ticket : 1);
    post(wordsOf(g, rank) + EndedAt, verdict >> 16);
    rank += warpSize;
    if (rank < told) ticket = ticketOf(g, rank);
  }
  if (threadIdx.x == 0 && told > 0) post(wordsOf(g, g.rank) + BusyAt, 0u);
  if (threadIdx.x == 0 && g.ticket != 0) post(wordsOf(g, g.rank) + ExitedAt, g.ticket);
}

// guarded runs a kernel's work under a guard. That takes registers, so only some entries do it.
template <class F>
INLINE void guarded(const Guard& g, F work) {
  uint32_t verdict = enter(g);
  if (verdict & Work) work();
  leave(g, verdict);
}

// The other entries can be put between the kernels guard_enter and guard_leave. They then get
// the address of the verdict, and otherwise 0.
INLINE bool skips(uint64_t verdict) { return verdict != 0 && !(load<uint32_t>(verdict) & Work); }
