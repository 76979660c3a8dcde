// Times NCCL's allreduce of float32 sums on a stream, between processes on the first GPU.
//
//   nccl_bench RANKS [allreduce] [cuda] [inplace] [produce] [graph] [batch=SECONDS] [BYTES...]
//
// It starts its own ranks. A batch queues all its calls and waits once. With "produce" a fill
// of the source comes before each call. With "graph" the calls are replayed, 16 at a time.
// The method and the output are otherwise those of mpi_reduce_bench.c. It needs no CUDA
// toolkit: the driver and libnccl.so.2 are loaded when it runs.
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

enum { BATCHES = 7, MAX_LIST = 64, MAX_RANKS = 64, PERIOD = 251, CALLS_IN_GRAPH = 16 };
enum { NCCL_FLOAT = 7, NCCL_SUM = 0, STREAM_NON_BLOCKING = 1, CAPTURE_RELAXED = 2 };

typedef struct {
  char bytes[128];
} unique_id;

static struct {
  unique_id id;
  pthread_barrier_t barrier;
  double seconds[MAX_RANKS];
} *shared;

static int rank, ranks, in_place, produce, in_graph;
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

struct call {
  uintptr_t dst, src;
  size_t count;
  void *graphs[2];  // of CALLS_IN_GRAPH calls, and of one
};

static void queue(const struct call *c, long calls, int fresh) {
  for (; calls > 0; calls--) {
    if (fresh) CALL(cuda, cuMemsetD32Async, c->src, 0x3c3c3c3cu, c->count, stream);
    CALL(nccl, ncclAllReduce, c->src, c->dst, c->count, NCCL_FLOAT, NCCL_SUM, communicator, stream);
  }
}

static void *capture(const struct call *c, long calls) {
  void *graph, *executable;
  CALL(cuda, cuStreamBeginCapture_v2, stream, CAPTURE_RELAXED);
  queue(c, calls, produce);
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
    queue(c, calls, produce);
  }
  CALL(cuda, cuStreamSynchronize, stream);
  shared->seconds[rank] = (now() - start) / calls;
  meet();
  for (int r = 0; r < ranks; r++)
    if (shared->seconds[r] > slowest) slowest = shared->seconds[r];
  return slowest;
}

// check loads the source and makes one call. It ends the job unless the result is right.
static void check(const struct call *c) {
  size_t bytes = c->count * sizeof(float);
  float *values = malloc(bytes);
  if (!values) fail("out of memory");
  for (size_t i = 0; i < c->count; i++) values[i] = i % PERIOD + rank;
  CALL(cuda, cuMemcpyHtoDAsync_v2, c->src, values, bytes, stream);
  queue(c, 1, 0);
  CALL(cuda, cuStreamSynchronize, stream);
  CALL(cuda, cuMemcpyDtoH_v2, values, c->dst, bytes);
  for (size_t i = 0; i < c->count; i++)
    if (values[i] != i % PERIOD * ranks + ranks * (ranks - 1) / 2) fail("wrong result");
  free(values);
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void measure(size_t bytes) {
  struct call c = {.count = bytes / sizeof(float)};
  CALL(cuda, cuMemAlloc_v2, &c.src, bytes);
  c.dst = c.src;
  if (!in_place) CALL(cuda, cuMemAlloc_v2, &c.dst, bytes);
  check(&c);
  for (int i = 0; i < 2 && in_graph; i++) c.graphs[i] = capture(&c, i == 0 ? CALLS_IN_GRAPH : 1);
  long calls = 1;
  while (batch(&c, calls) * calls < batch_seconds / 2) calls *= 2;
  double seconds[BATCHES];
  for (int i = 0; i < BATCHES; i++) seconds[i] = batch(&c, 2 * calls);
  qsort(seconds, BATCHES, sizeof *seconds, ascending);
  if (rank == 0) printf("{\"collective\":\"allreduce\",\"ranks\":%d,\"bytes\":%zu,\"us\":%.3f}\n", ranks, bytes, seconds[BATCHES / 2] * 1e6);
  fflush(stdout);
  for (int i = 0; i < 2 && in_graph; i++) CALL(cuda, cuGraphExecDestroy, c.graphs[i]);
  CALL(cuda, cuMemFree_v2, c.src);
  if (!in_place) CALL(cuda, cuMemFree_v2, c.dst);
}

static void run_rank(const size_t *sizes, int count) {
  if (!(cuda = dlopen("libcuda.so.1", RTLD_NOW)) || !(nccl = dlopen("libnccl.so.2", RTLD_NOW))) fail(dlerror());
  void *context;
  CALL(cuda, cuInit, 0);
  CALL(cuda, cuDevicePrimaryCtxRetain, &context, 0);
  CALL(cuda, cuCtxSetCurrent, context);
  CALL(cuda, cuStreamCreate, &stream, STREAM_NON_BLOCKING);
  if (rank == 0) CALL(nccl, ncclGetUniqueId, &shared->id);
  meet();
  CALL(nccl, ncclCommInitRank, &communicator, ranks, shared->id, rank);
  for (int i = 0; i < count; i++) measure(sizes[i]);
  meet();
  _exit(0);
}

// The first process only starts the ranks and waits for them. They end with it.
int main(int argc, char **argv) {
  size_t sizes[MAX_LIST];
  int count = 0;
  ranks = argc > 1 ? atoi(argv[1]) : 0;
  if (ranks < 1 || ranks > MAX_RANKS) fail("the first argument is the number of ranks, from 1 to 64");
  for (int i = 2; i < argc; i++) {
    const char *arg = argv[i];
    if (!strcmp(arg, "inplace")) in_place = 1;
    else if (!strcmp(arg, "produce")) produce = 1;
    else if (!strcmp(arg, "graph")) in_graph = 1;
    else if (!strncmp(arg, "batch=", 6) && atof(arg + 6) > 0) batch_seconds = atof(arg + 6);
    else if (atol(arg) >= 4 && count < MAX_LIST) sizes[count++] = atol(arg);
    else if (strcmp(arg, "allreduce") && strcmp(arg, "cuda")) {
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
    run_rank(sizes, count);
  }
  for (int status; wait(&status) > 0;)
    if (status != 0) return 1;
}
