
typedef struct {
  ulong dst, units;
  uint head, loose, pattern;
} Args;

KERNEL(const Args args) {
  SHARE_IN_ROW(i, args.units) AT(uint4, args.dst + args.head + i * sizeof(uint4)) = (uint4)args.pattern;
  SHARE_IN_ROW(i, args.loose) {
    ulong address = args.dst + (i < args.head ? i : i + args.units * sizeof(uint4));
    AT(uchar, address) = args.pattern >> address % 4 * 8;
  }
}
