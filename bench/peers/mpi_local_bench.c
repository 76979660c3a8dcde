// Times MPI_Reduce_local on the types and operators that Open MPI vectorises.
//
//   mpi_local_bench SECONDS BYTES TYPE OPERATOR...
//
// Prints one JSON line for each operator, in the words of gompibench local. The figure is the median
// of 7 batches of back-to-back calls, each of about SECONDS. Operands start on a page.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCHES = 7 };

static void fail(const char *what) {
  fprintf(stderr, "%s\n", what);
  MPI_Abort(MPI_COMM_WORLD, 2);
  exit(2);
}

static double batch(const void *in, void *inout, int count, MPI_Datatype type, MPI_Op op, long calls) {
  double start = MPI_Wtime();
  for (long i = 0; i < calls; i++) MPI_Reduce_local(in, inout, count, type, op);
  return (MPI_Wtime() - start) / calls;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Ones keep products normal, so that no slow case of arithmetic is timed.
static void fill(void *p, size_t bytes, MPI_Datatype type) {
  memset(p, 1, bytes);
  for (size_t i = 0; type == MPI_FLOAT && i < bytes / 4; i++) ((float *)p)[i] = 1;
  for (size_t i = 0; type == MPI_DOUBLE && i < bytes / 8; i++) ((double *)p)[i] = 1;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  const struct { const char *name; MPI_Datatype type; int size; } types[] = {
      {"int8", MPI_INT8_T, 1},   {"int16", MPI_INT16_T, 2},   {"int32", MPI_INT32_T, 4},   {"int64", MPI_INT64_T, 8},
      {"uint8", MPI_UINT8_T, 1}, {"uint16", MPI_UINT16_T, 2}, {"uint32", MPI_UINT32_T, 4}, {"uint64", MPI_UINT64_T, 8},
      {"float32", MPI_FLOAT, 4}, {"float64", MPI_DOUBLE, 8}};
  const struct { const char *name; MPI_Op op; } ops[] = {
      {"sum", MPI_SUM}, {"prod", MPI_PROD}, {"min", MPI_MIN}, {"max", MPI_MAX},
      {"bitand", MPI_BAND}, {"bitor", MPI_BOR}, {"bitxor", MPI_BXOR}};
  double seconds = argc > 4 ? atof(argv[1]) : 0;
  size_t bytes = argc > 4 ? strtoull(argv[2], NULL, 10) : 0, t = 0;
  if (seconds <= 0 || !bytes || bytes % 4096 || bytes >> 31) fail("want SECONDS, a multiple of 4096 below 2 GiB, a type and operators");
  while (strcmp(argv[3], types[t].name))
    if (++t == sizeof types / sizeof *types) fail("unknown type");
  void *in = aligned_alloc(4096, bytes), *inout = aligned_alloc(4096, bytes);
  if (!in || !inout) fail("out of memory");
  fill(in, bytes, types[t].type);
  for (int arg = 4; arg < argc; arg++) {
    size_t count = bytes / types[t].size, o = 0;
    while (strcmp(argv[arg], ops[o].name))
      if (++o == sizeof ops / sizeof *ops) fail("unknown operator");
    fill(inout, bytes, types[t].type);
    long calls = 1;
    while (batch(in, inout, count, types[t].type, ops[o].op, calls) * calls < seconds / 2) calls *= 2;
    double means[BATCHES];
    for (int b = 0; b < BATCHES; b++) means[b] = batch(in, inout, count, types[t].type, ops[o].op, 2 * calls);
    qsort(means, BATCHES, sizeof *means, ascending);
    printf("{\"type\":\"%s\",\"op\":\"%s\",\"bytes\":%zu,\"us\":%.4f}\n", types[t].name, ops[o].name, bytes, means[BATCHES / 2] * 1e6);
    fflush(stdout);
  }
  return MPI_Finalize();
}
