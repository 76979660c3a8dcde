
// Move is kernelplan.Move.
typedef struct {
  ulong units;
  ushort first;
  uchar sources, destinations, unit, head, loose;
} Move;

typedef struct {
  Move moves[MOVES];
  ulong addresses[ADDRESSES];
} Args;

// One source goes to all destinations. Of two, each goes to its own. Both are read first, so a
// destination may be a source.
#define MOVE_ONE(T, offset)                                                                          \
  {                                                                                                  \
    T x = AT(T, args.addresses[m.first] + (offset));                                                 \
    T y = m.sources == 2 ? AT(T, args.addresses[m.first + 1] + (offset)) : x;                        \
    AT(T, args.addresses[m.first + m.sources] + (offset)) = x;                                       \
    for (uint j = 1; j < m.destinations; j++) AT(T, args.addresses[m.first + m.sources + j] + (offset)) = y; \
  }

#define MOVE_UNITS(T) \
  if (m.unit == sizeof(T)) SHARE_IN_ROW(i, m.units) MOVE_ONE(T, m.head + i * sizeof(T))

KERNEL(const Args args) {
  Move m = args.moves[get_group_id(1)];
  MOVE_UNITS(uint4)
  MOVE_UNITS(uint2)
  MOVE_UNITS(uint)
  MOVE_UNITS(ushort)
  MOVE_UNITS(uchar)
  SHARE_IN_ROW(i, m.loose) MOVE_ONE(uchar, i < m.head ? i : i + m.units * m.unit)
}
