// Times NCCL's collectives and messages of float32 on a stream, between processes on the first GPU.
//
//   nccl_bench RANKS [graph] [inplace] [produce] [batch=SECONDS] OPERATION BYTES... [OPERATION BYTES...]...
//
// It starts its own ranks. A batch queues all its calls and waits once. With "produce" a fill
// of the source comes before each call. With "graph" the calls are replayed, 16 at a time.
// The arguments, the method and the output are otherwise those of mpi_reduce_bench.c. It needs
// no CUDA toolkit: the driver and libnccl.so.2 are loaded when it runs.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { BATCHES = 7, MAX_CELLS = 1024, MAX_RANKS = 64, PERIOD = 251, POISON = 0xa5, CALLS_IN_GRAPH = 16 };
enum { NCCL_FLOAT = 7, NCCL_SUM = 0, STREAM_NON_BLOCKING = 1, CAPTURE_RELAXED = 2 };

enum operation { ALLREDUCE, REDUCE, REDUCESCATTER, BCAST, ALLGATHER, ALLTOALL, SENDRECV, OPERATIONS };

static const struct shape {
  const char *name;
  int src_cut; // The source has a block for each rank.
  int dst_cut; // The destination has a block from each rank.
} shapes[OPERATIONS] = {
    [ALLREDUCE] = {"allreduce", 0, 0},
    [REDUCE] = {"reduce", 0, 0},
    [REDUCESCATTER] = {"reducescatter", 1, 0},
    [BCAST] = {"bcast", 0, 0},
    [ALLGATHER] = {"allgather", 0, 1},
    [ALLTOALL] = {"alltoall", 1, 1},
    [SENDRECV] = {"sendrecv", 0, 0},
};

struct cell {
  enum operation operation;
  size_t bytes;
};

typedef struct {
  char bytes[128];
} unique_id;

static struct {
  unique_id id;
  pthread_barrier_t barrier;
  double seconds[MAX_RANKS];
} *shared;

static int rank, ranks, previous, next, in_place, produce, in_graph;
static double batch_seconds = 0.03;
static void *cuda, *nccl, *stream, *communicator;

static void fail(const char *why) {
  fprintf(stderr, "rank %d: %s\n", rank, why);
  exit(1);
}

static void *find(void *library, const char *name) {
  void *function = dlsym(library, name);
  if (!function) fail(dlerror());
  return function;
}

// CALL looks a function up once. Its arguments must have the types of its parameters.
#define CALL(library, name, ...)                       \
  do {                                                 \
    static int (*function)();                          \
    if (!function) function = find(library, #name);    \
    if (function(__VA_ARGS__)) fail(#name " failed");  \
  } while (0)

static void meet(void) { pthread_barrier_wait(&shared->barrier); }

// A call is one rank's operands for one operation and size.
struct call {
  enum operation operation;
  size_t count;                // The elements in a block.
  uintptr_t src, dst;
  size_t src_count, dst_count; // Their elements, or 0 if the rank has none.
  uintptr_t allocated[2];
  void *graphs[2];             // Of CALLS_IN_GRAPH calls, and of one.
};

// allocate returns an operand that holds no result.
static uintptr_t allocate(size_t count) {
  uintptr_t p;
  CALL(cuda, cuMemAlloc_v2, &p, count * sizeof(float));
  CALL(cuda, cuMemsetD8Async, p, POISON, count * sizeof(float), stream);
  return p;
}

// lay_out allocates a rank's operands. In place, the larger contains the other at the rank's own block.
static struct call lay_out(enum operation operation, size_t count) {
  const struct shape *s = &shapes[operation];
  size_t src_count = count * (s->src_cut ? ranks : 1), dst_count = count * (s->dst_cut ? ranks : 1);
  struct call c = {.operation = operation, .count = count};
  c.src_count = operation == BCAST && rank != 0 ? 0 : src_count;
  c.dst_count = operation == REDUCE && rank != 0 ? 0 : dst_count;
  if (!in_place && operation != BCAST) {
    c.src = c.allocated[0] = allocate(src_count);
    c.dst = c.allocated[1] = allocate(dst_count);
    return c;
  }
  if (operation == ALLTOALL || operation == SENDRECV) fail("alltoall and sendrecv are not in place");
  c.src = c.dst = c.allocated[0] = allocate(src_count > dst_count ? src_count : dst_count);
  if (s->src_cut) c.dst += rank * count * sizeof(float);
  if (s->dst_cut) c.src += rank * count * sizeof(float);
  return c;
}

static void queue_one(const struct call *c) {
  uintptr_t src = c->src, dst = c->dst;
  size_t n = c->count;
  switch (c->operation) {
  case ALLREDUCE: CALL(nccl, ncclAllReduce, src, dst, n, NCCL_FLOAT, NCCL_SUM, communicator, stream); break;
  case REDUCE: CALL(nccl, ncclReduce, src, dst, n, NCCL_FLOAT, NCCL_SUM, 0, communicator, stream); break;
  case REDUCESCATTER: CALL(nccl, ncclReduceScatter, src, dst, n, NCCL_FLOAT, NCCL_SUM, communicator, stream); break;
  case BCAST: CALL(nccl, ncclBroadcast, src, dst, n, NCCL_FLOAT, 0, communicator, stream); break;
  case ALLGATHER: CALL(nccl, ncclAllGather, src, dst, n, NCCL_FLOAT, communicator, stream); break;
  case ALLTOALL: CALL(nccl, ncclAlltoAll, src, dst, n, NCCL_FLOAT, communicator, stream); break;
  case SENDRECV:
    CALL(nccl, ncclGroupStart);
    CALL(nccl, ncclSend, src, n, NCCL_FLOAT, next, communicator, stream);
    CALL(nccl, ncclRecv, dst, n, NCCL_FLOAT, previous, communicator, stream);
    CALL(nccl, ncclGroupEnd);
    break;
  case OPERATIONS: break;
  }
}

static void queue(const struct call *c, long calls) {
  for (; calls > 0; calls--) {
    if (produce && c->src_count) CALL(cuda, cuMemsetD32Async, c->src, 0x3c3c3c3cu, c->src_count, stream);
    queue_one(c);
  }
}

static void *capture(const struct call *c, long calls) {
  void *graph, *executable;
  CALL(cuda, cuStreamBeginCapture_v2, stream, CAPTURE_RELAXED);
  queue(c, calls);
  CALL(cuda, cuStreamEndCapture, stream, &graph);
  CALL(cuda, cuGraphInstantiateWithFlags, &executable, graph, 0ull);
  CALL(cuda, cuGraphDestroy, graph);
  return executable;
}

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + t.tv_nsec / 1e9;
}

static double batch(const struct call *c, long calls) {
  meet();
  double start = now(), slowest = 0;
  if (in_graph) {
    for (long i = 0; i < calls / CALLS_IN_GRAPH; i++) CALL(cuda, cuGraphLaunch, c->graphs[0], stream);
    for (long i = 0; i < calls % CALLS_IN_GRAPH; i++) CALL(cuda, cuGraphLaunch, c->graphs[1], stream);
  } else {
    queue(c, calls);
  }
  CALL(cuda, cuStreamSynchronize, stream);
  shared->seconds[rank] = (now() - start) / calls;
  meet();
  for (int r = 0; r < ranks; r++)
    if (shared->seconds[r] > slowest) slowest = shared->seconds[r];
  return slowest;
}

// input returns an element of a block of a rank's source. Sums of these are exact in any order.
static float input(int from, int block, int i) { return i % PERIOD + block * ranks + from + 1; }

// expected returns an element of a block of this rank's result.
static float expected(enum operation operation, int block, int i) {
  int own = shapes[operation].src_cut ? rank : 0;
  if (shapes[operation].dst_cut) return input(block, own, i);
  if (operation == BCAST) return input(0, own, i);
  if (operation == SENDRECV) return input(previous, own, i);
  float sum = 0;
  for (int from = 0; from < ranks; from++) sum += input(from, own, i);
  return sum;
}

// check loads the source and makes one call. It ends the job unless the result is right.
static void check(const struct call *c) {
  size_t count = c->count, bytes = count * sizeof(float);
  float *values = malloc(bytes);
  if (!values) fail("out of memory");
  for (size_t block = 0; block < c->src_count / count; block++) {
    for (size_t i = 0; i < count; i++) values[i] = i < PERIOD ? input(rank, block, i) : values[i - PERIOD];
    CALL(cuda, cuMemcpyHtoDAsync_v2, c->src + block * bytes, values, bytes, stream);
    CALL(cuda, cuStreamSynchronize, stream);
  }
  queue_one(c);
  CALL(cuda, cuStreamSynchronize, stream);
  for (size_t block = 0; block < c->dst_count / count; block++) {
    CALL(cuda, cuMemcpyDtoH_v2, values, c->dst + block * bytes, bytes);
    for (size_t i = 0; i < count; i++)
      if (values[i] != (i < PERIOD ? expected(c->operation, block, i) : values[i - PERIOD])) fail("wrong result");
  }
  free(values);
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void measure(struct cell cell) {
  struct call c = lay_out(cell.operation, cell.bytes / sizeof(float));
  check(&c);
  for (int i = 0; i < 2 && in_graph; i++) c.graphs[i] = capture(&c, i == 0 ? CALLS_IN_GRAPH : 1);
  long calls = 1;
  while (batch(&c, calls) * calls < batch_seconds / 2) calls *= 2;
  double seconds[BATCHES];
  for (int i = 0; i < BATCHES; i++) seconds[i] = batch(&c, 2 * calls);
  qsort(seconds, BATCHES, sizeof *seconds, ascending);
  if (rank == 0)
    printf("{\"collective\":\"%s\",\"ranks\":%d,\"bytes\":%zu,\"us\":%.4f}\n",
           shapes[cell.operation].name, ranks, cell.bytes, seconds[BATCHES / 2] * 1e6);
  fflush(stdout);
  for (int i = 0; i < 2 && in_graph; i++) CALL(cuda, cuGraphExecDestroy, c.graphs[i]);
  for (int i = 0; i < 2 && c.allocated[i]; i++) CALL(cuda, cuMemFree_v2, c.allocated[i]);
}

static void run_rank(const struct cell *cells, int count) {
  if (!(cuda = dlopen("libcuda.so.1", RTLD_NOW)) || !(nccl = dlopen("libnccl.so.2", RTLD_NOW))) fail(dlerror());
  void *context;
  CALL(cuda, cuInit, 0);
  CALL(cuda, cuDevicePrimaryCtxRetain, &context, 0);
  CALL(cuda, cuCtxSetCurrent, context);
  CALL(cuda, cuStreamCreate, &stream, STREAM_NON_BLOCKING);
  if (rank == 0) CALL(nccl, ncclGetUniqueId, &shared->id);
  meet();
  CALL(nccl, ncclCommInitRank, &communicator, ranks, shared->id, rank);
  previous = (rank + ranks - 1) % ranks, next = (rank + 1) % ranks;
  if (rank == 0) puts("ready");
  fflush(stdout);
  for (int i = 0; i < count; i++) measure(cells[i]);
  meet();
  _exit(0);
}

// operation_named returns OPERATIONS if there is none of that name.
static enum operation operation_named(const char *name) {
  enum operation o = 0;
  while (o < OPERATIONS && strcmp(name, shapes[o].name)) o++;
  return o;
}

// The first process only starts the ranks and waits for them. They end with it.
int main(int argc, char **argv) {
  struct cell cells[MAX_CELLS];
  enum operation operation = ALLREDUCE;
  int count = 0;
  ranks = argc > 1 ? atoi(argv[1]) : 0;
  if (ranks < 1 || ranks > MAX_RANKS) fail("the first argument is the number of ranks, from 1 to 64");
  for (int i = 2; i < argc; i++) {
    const char *arg = argv[i];
    if (operation_named(arg) < OPERATIONS) operation = operation_named(arg);
    else if (!strcmp(arg, "inplace")) in_place = 1;
    else if (!strcmp(arg, "produce")) produce = 1;
    else if (!strcmp(arg, "graph")) in_graph = 1;
    else if (!strncmp(arg, "batch=", 6) && atof(arg + 6) > 0) batch_seconds = atof(arg + 6);
    else if (atol(arg) >= 4 && count < MAX_CELLS) cells[count++] = (struct cell){operation, atol(arg)};
    else {
      fprintf(stderr, "unknown argument %s\n", arg);
      return 2;
    }
  }
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) fail("out of memory");
  pthread_barrierattr_t attributes;
  pthread_barrierattr_init(&attributes);
  pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&shared->barrier, &attributes, ranks);
  for (rank = 0; rank < ranks; rank++) {
    pid_t child = fork();
    if (child < 0) fail("cannot start it");
    if (child > 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    run_rank(cells, count);
  }
  for (int status; wait(&status) > 0;)
    if (status != 0) return 1;
}
