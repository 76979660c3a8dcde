
// This is the function of fold.cl for a scan. It keeps what it has read of every source, since a
// destination may be a later one.
INLINE void NAMED(work)(const Args* args, uint operands, ulong element) {
  NAMED(Lanes) sources[MAX_OPERANDS], waiting[4];
#pragma unroll 1
  for (uint i = 0; i < args->sources; i++) sources[i] = NAMED(load)(args->rows[operands + i], element);
#pragma unroll 1
  for (uint i = 0; i < args->sources; i++) {
    NAMED(Lanes) x = sources[i];
    bool complete = true;
#pragma unroll 1
    for (uint level = 0; level < 4; level++) {
      if (i >> level & 1) {
        x = NAMED(combine)(waiting[level], x);
      } else if (complete) {
        waiting[level] = x;
        complete = false;
      }
    }
    NAMED(store)(args->rows[operands + args->sources + i], element, NAMED(encode)(x, args->ranks == 0 ? 0 : i + 1, args->factor));
  }
}
