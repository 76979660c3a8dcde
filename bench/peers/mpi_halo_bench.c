// Times the exchange of a halo of width 1, with edges and corners, by subarray types. gompi's side is gompibench halo.
//
//   mpi_halo_bench METHOD N AXIS PERIODIC PRODUCE SECONDS
//
// Each rank has a block of N^3 doubles. All ranks lie along AXIS, and if PERIODIC is 1 all three
// axes wrap around. The METHOD "all" starts persistent requests for the 26 directions at once.
// "outer" and "inner" exchange both faces of one axis at a time, beginning with the outermost axis or
// the innermost, and later faces carry the edges and corners along. Under "inner", those of axis 0 are contiguous.
// "sendrecv" is "inner" with two MPI_Sendrecv for each axis.
// If PRODUCE is 1, each exchange follows a rewrite of the whole field, as a stencil's step makes, and
// a barrier. Neither is timed. Prints one JSON line: the median of 7 batches of about SECONDS and 3 calls more.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCHES = 7, DIRECTIONS = 26 };

static int n, produce, by_axes, by_sendrecv, dims[3] = {1, 1, 1}, periods[3], coords[3], message_count;
static long cells;
static double *field;
static volatile double one = 1;
static MPI_Comm cart;
static int stage_end[3], stages; // the messages of a stage proceed together
static struct { int to, from; MPI_Datatype out, in; } messages[DIRECTIONS];
static MPI_Request requests[2 * DIRECTIONS];

static int rank_at(const int *direction, int sign) {
  int at[3], rank;
  for (int a = 0; a < 3; a++) {
    at[a] = coords[a] + sign * direction[a];
    if (!periods[a] && (at[a] < 0 || at[a] >= dims[a])) return MPI_PROC_NULL;
  }
  MPI_Cart_rank(cart, at, &rank);
  return rank;
}

// Along the axes that are done, a message includes the halo.
static void add_message(const int *direction, const int *done) {
  int padded[3], size[3], out[3], in[3], i = message_count;
  for (int a = 0; a < 3; a++) {
    int whole = done[a];
    padded[a] = n + 2;
    size[a] = direction[a] ? 1 : whole ? n + 2 : n;
    out[a] = direction[a] > 0 ? n : !whole;
    in[a] = direction[a] > 0 ? 0 : direction[a] < 0 ? n + 1 : !whole;
  }
  messages[i].to = rank_at(direction, 1), messages[i].from = rank_at(direction, -1);
  if (messages[i].to == MPI_PROC_NULL && messages[i].from == MPI_PROC_NULL) return;
  MPI_Type_create_subarray(3, padded, size, out, MPI_ORDER_C, MPI_DOUBLE, &messages[i].out);
  MPI_Type_create_subarray(3, padded, size, in, MPI_ORDER_C, MPI_DOUBLE, &messages[i].in);
  MPI_Type_commit(&messages[i].out), MPI_Type_commit(&messages[i].in);
  message_count++;
}

static void plan(int outer_first) {
  int done[3] = {0};
  for (int turn = 0; by_axes && turn < 3; turn++) {
    int axis = outer_first ? turn : 2 - turn, direction[3] = {0};
    for (direction[axis] = -1; direction[axis] <= 1; direction[axis] += 2) add_message(direction, done);
    done[axis] = 1, stage_end[stages++] = message_count;
  }
  for (int i = 0; !by_axes && i < 27; i++) {
    if (i != 13) add_message((int[]){i / 9 - 1, i / 3 % 3 - 1, i % 3 - 1}, done);
  }
  if (!by_axes) stage_end[stages++] = message_count;
  for (int stage = 0, first = 0; stage < stages; first = stage_end[stage++]) {
    for (int i = first; i < stage_end[stage]; i++) { // a stage's receives come before its sends
      MPI_Recv_init(field, 1, messages[i].in, messages[i].from, i, cart, &requests[first + i]);
      MPI_Send_init(field, 1, messages[i].out, messages[i].to, i, cart, &requests[stage_end[stage] + i]);
    }
  }
}

static void exchange(void) {
  for (int i = 0; by_sendrecv && i < message_count; i++) {
    MPI_Sendrecv(field, 1, messages[i].out, messages[i].to, 0, field, 1, messages[i].in, messages[i].from, 0, cart, MPI_STATUS_IGNORE);
  }
  for (int stage = 0, first = 0; !by_sendrecv && stage < stages; first = stage_end[stage++]) {
    MPI_Status statuses[2 * DIRECTIONS];
    int count = 2 * (stage_end[stage] - first);
    if (count == 0) continue;
    MPI_Startall(count, &requests[2 * first]);
    MPI_Waitall(count, &requests[2 * first], statuses);
  }
}

// Returns a cell's index in the whole array, or -1 past its edge.
static double value_of(long cell, int *in_block) {
  long index = 0, local[3] = {cell / (n + 2) / (n + 2), cell / (n + 2) % (n + 2), cell % (n + 2)};
  *in_block = 1;
  for (int a = 0; a < 3; a++) {
    long length = (long)dims[a] * n, at = coords[a] * n + local[a] - 1;
    if (local[a] < 1 || local[a] > n) *in_block = 0;
    if (!periods[a] && (at < 0 || at >= length)) return -1;
    index = index * length + (at + length) % length;
  }
  return index;
}

// The seconds of one call, without and with what comes before it.
struct cost { double exchange, whole; };

static struct cost batch(long calls) {
  MPI_Barrier(cart);
  double began = MPI_Wtime(), untimed = 0, factor = one;
  for (long i = 0; i < calls; i++) {
    if (produce) {
      untimed -= MPI_Wtime();
      for (long cell = 0; cell < cells; cell++) field[cell] *= factor;
      MPI_Barrier(cart);
      untimed += MPI_Wtime();
    }
    exchange();
  }
  double whole = MPI_Wtime() - began, took[2] = {(whole - untimed) / calls, whole / calls};
  MPI_Allreduce(MPI_IN_PLACE, took, 2, MPI_DOUBLE, MPI_MAX, cart);
  return (struct cost){took[0], took[1]};
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  if (argc != 7 || atoi(argv[2]) < 1 || atoi(argv[3]) < 0 || atoi(argv[3]) > 2) {
    fprintf(stderr, "usage: mpi_halo_bench all|outer|inner|sendrecv N AXIS PERIODIC PRODUCE SECONDS\n");
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  int rank, in_block;
  by_axes = strcmp(argv[1], "all") != 0, by_sendrecv = strcmp(argv[1], "sendrecv") == 0, n = atoi(argv[2]);
  produce = atoi(argv[5]);
  periods[0] = periods[1] = periods[2] = atoi(argv[4]);
  MPI_Comm_size(MPI_COMM_WORLD, &dims[atoi(argv[3])]);
  MPI_Cart_create(MPI_COMM_WORLD, 3, dims, periods, 0, &cart);
  MPI_Comm_rank(cart, &rank);
  MPI_Cart_coords(cart, rank, 3, coords);
  cells = (long)(n + 2) * (n + 2) * (n + 2);
  field = malloc(cells * sizeof *field);
  for (long i = 0; i < cells; i++) {
    double value = value_of(i, &in_block);
    field[i] = in_block ? value : -1;
  }
  plan(strcmp(argv[1], "outer") == 0);

  batch(3);
  long calls = 3 + atof(argv[6]) / batch(3).whole;
  double times[BATCHES];
  for (int i = 0; i < BATCHES; i++) times[i] = batch(calls).exchange;
  for (long i = 0; i < cells; i++) {
    if (field[i] != value_of(i, &in_block)) {
      fprintf(stderr, "rank %d: wrong result\n", rank);
      MPI_Abort(MPI_COMM_WORLD, 1);
    }
  }
  qsort(times, BATCHES, sizeof *times, ascending);
  if (rank == 0) printf("{\"bytes\":%ld,\"us\":%.3f}\n", 8L * n * n * n, times[BATCHES / 2] * 1e6);
  MPI_Finalize();
}
