// Makes the calls in DIRECTORY/in.RANK in whichever MPI it is linked to, and writes their
// results one after another to DIRECTORY/out.RANK.
//
//   oracle DIRECTORY
//
// A call is a line "collective type operator root", two lines that each hold a number of
// blocks and their lengths, for the destination and the source, and then the source's bytes.
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define IS(name, text) (!strcmp(name, text))

enum { MAX_RANKS = 64 };

typedef struct {
  int counts[MAX_RANKS], starts[MAX_RANKS], total;
  void *data;
} operand;

static MPI_Op composition;

static void fail(const char *what) {
  fprintf(stderr, "oracle: cannot handle %s\n", what);
  MPI_Abort(WORLD, 1);
  exit(1);
}

// An element is the map x -> high * x + low on 32 bits. The lower ranks' applies first.
static void compose(void *lower, void *higher, int *count, MPI_Datatype *type) {
  uint64_t *x = lower, *y = higher;
  for (int i = 0; i < *count; i++)
    y[i] = (y[i] >> 32) * (x[i] >> 32) << 32 | (uint32_t)((y[i] >> 32) * x[i] + y[i]);
}

static MPI_Datatype type_named(const char *name) {
  struct { const char *name; MPI_Datatype type; } types[] = {
      {"bool", MPI_C_BOOL},       {"int8", MPI_INT8_T},     {"int16", MPI_INT16_T},
      {"int32", MPI_INT32_T},     {"int64", MPI_INT64_T},   {"uint8", MPI_UINT8_T},
      {"uint16", MPI_UINT16_T},   {"uint32", MPI_UINT32_T}, {"uint64", MPI_UINT64_T},
      {"float32", MPI_FLOAT},     {"float64", MPI_DOUBLE},  {"complex64", MPI_C_FLOAT_COMPLEX},
      {"complex128", MPI_C_DOUBLE_COMPLEX}, {"reduce.Loc[int64]", MPI_LONG_INT},
      {"reduce.Loc[float64]", MPI_DOUBLE_INT}};
  for (size_t i = 0; i < sizeof types / sizeof *types; i++)
    if (IS(name, types[i].name)) return types[i].type;
  fail(name);
  return MPI_DATATYPE_NULL;
}

static MPI_Op op_named(const char *name) {
  struct { const char *name; MPI_Op op; } ops[] = {
      {"Sum", MPI_SUM},       {"Prod", MPI_PROD},     {"Min", MPI_MIN},   {"Max", MPI_MAX},
      {"And", MPI_LAND},      {"Or", MPI_LOR},        {"Xor", MPI_LXOR},  {"BitAnd", MPI_BAND},
      {"BitOr", MPI_BOR},     {"BitXor", MPI_BXOR},   {"MinLoc", MPI_MINLOC},
      {"MaxLoc", MPI_MAXLOC}, {"compose", composition}};
  for (size_t i = 0; i < sizeof ops / sizeof *ops; i++)
    if (IS(name, ops[i].name)) return ops[i].op;
  fail(name);
  return MPI_OP_NULL;
}

static operand read_operand(FILE *in, size_t width) {
  operand o = {0};
  int blocks;
  if (fscanf(in, "%d", &blocks) != 1 || blocks > MAX_RANKS) fail("the number of blocks");
  for (int i = 0; i < blocks; i++) {
    if (fscanf(in, "%d", &o.counts[i]) != 1) fail("a length");
    o.starts[i] = o.total;
    o.total += o.counts[i];
  }
  o.data = calloc(o.total + 1, width);
  return o;
}

static void call(const char *name, operand *dst, operand *src, MPI_Datatype t, MPI_Op op, int root) {
  void *d = dst->data, *s = src->data;
  int dn = dst->counts[0], sn = src->counts[0];
  if (IS(name, "allreduce")) MPI_Allreduce(s, d, sn, t, op, WORLD);
  else if (IS(name, "reduce")) MPI_Reduce(s, d, sn, t, op, root, WORLD);
  else if (IS(name, "bcast")) MPI_Bcast(d, dn, t, root, WORLD);
  else if (IS(name, "gather")) MPI_Gather(s, sn, t, d, dn, t, root, WORLD);
  else if (IS(name, "gatherv")) MPI_Gatherv(s, sn, t, d, dst->counts, dst->starts, t, root, WORLD);
  else if (IS(name, "scatter")) MPI_Scatter(s, sn, t, d, dn, t, root, WORLD);
  else if (IS(name, "scatterv")) MPI_Scatterv(s, src->counts, src->starts, t, d, dn, t, root, WORLD);
  else if (IS(name, "allgather")) MPI_Allgather(s, sn, t, d, dn, t, WORLD);
  else if (IS(name, "allgatherv")) MPI_Allgatherv(s, sn, t, d, dst->counts, dst->starts, t, WORLD);
  else if (IS(name, "alltoall")) MPI_Alltoall(s, sn, t, d, dn, t, WORLD);
  else if (IS(name, "alltoallv")) MPI_Alltoallv(s, src->counts, src->starts, t, d, dst->counts, dst->starts, t, WORLD);
  else if (IS(name, "reducescatter")) MPI_Reduce_scatter_block(s, d, dn, t, op, WORLD);
  else if (IS(name, "reducescatterv")) MPI_Reduce_scatter(s, d, src->counts, t, op, WORLD);
  else if (IS(name, "scan")) MPI_Scan(s, d, sn, t, op, WORLD);
  else if (IS(name, "exscan")) MPI_Exscan(s, d, sn, t, op, WORLD);
  else fail(name);
}

static FILE *open_file(const char *directory, const char *name, const char *mode) {
  char path[4096];
  int rank;
  MPI_Comm_rank(WORLD, &rank);
  snprintf(path, sizeof path, "%s/%s.%d", directory, name, rank);
  FILE *f = fopen(path, mode);
  if (!f) fail(path);
  return f;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  if (argc != 2) fail("the arguments");
  MPI_Op_create(compose, 0, &composition);
  MPI_Datatype two_words;
  MPI_Type_contiguous(2, MPI_UINT64_T, &two_words);
  MPI_Type_commit(&two_words);
  FILE *in = open_file(argv[1], "in", "rb"), *out = open_file(argv[1], "out", "wb");
  char name[32], type[32], op[32];
  for (int root; fscanf(in, "%31s %31s %31s %d", name, type, op, &root) == 4;) {
    MPI_Aint lowest, width;
    MPI_Type_get_extent(type_named(type), &lowest, &width);
    operand dst = read_operand(in, width), src = read_operand(in, width);
    if (fgetc(in) != '\n' || fread(src.data, width, src.total, in) != (size_t)src.total) fail("a source");
    if (IS(name, "bcast")) memcpy(dst.data, src.data, src.total * width);
    // Rank 0 of an exscan has no result, but MPI may write there.
    if (IS(name, "exscan")) dst.data = realloc(dst.data, (src.total + 1) * width);
    // MPICH's gather aborts on padded pairs from 4 ranks on, so there they go as two words.
    MPI_Datatype as = IS(name, "gather") && strstr(type, "Loc") ? two_words : type_named(type);
    call(name, &dst, &src, as, op_named(op), root);
    fwrite(dst.data, width, dst.total, out);
    free(dst.data);
    free(src.data);
  }
  if (ferror(out) || fclose(out)) fail("the results");
  MPI_Finalize();
}
