
// This folds the lanes from an element on. The addresses of the sources and then of the destinations start
// at a word of the rows. It reads every source before it writes, so a destination may be a source.
//
// The sources are taken two at a time. A complete subtree waits at its level for its right neighbour, and
// the last pair is combined with all that wait. That gives the documented order for any number of sources.
INLINE void NAMED(work)(const Args* args, uint operands, ulong element) {
  NAMED(Lanes) x, waiting[3];
#ifdef TWO_SOURCES
  const uint last = 0;
#else
  uint last = (args->sources - 1) / 2;
#endif
#pragma unroll 1
  for (uint pair = 0; pair <= last; pair++) {
    x = NAMED(load)(args->rows[operands + 2 * pair], element);
    if (2 * pair + 1 < args->sources) x = NAMED(combine)(x, NAMED(load)(args->rows[operands + 2 * pair + 1], element));
    bool rises = true;
    EACH(level, 3) {
      if (rises && (pair >> level & 1)) {
        x = NAMED(combine)(waiting[level], x);
      } else if (rises && pair < last) {
        waiting[level] = x;
        rises = false;
      }
    }
  }
  NAMED(Results) results = NAMED(encode)(x, args->ranks, args->factor);
#pragma unroll 1
  for (uint i = 0; i < args->destinations; i++) NAMED(store)(args->rows[operands + args->sources + i], element, results);
}
