
// Axis is strided.Axis, and Box is kernelplan.Box. A box's axes begin with the innermost.
typedef struct {
  ulong count, dst, src;
} Axis;

typedef struct {
  ulong dst, src, row;
  uint endGroup;
  ushort unit, axisCount;
  Axis axes[AXES];
} Box;

typedef struct {
  Box boxes[BOXES];
} Args;

KERNEL(const Args args) {
  uint box = 0, firstGroup = 0;
  while (get_group_id(0) >= args.boxes[box].endGroup) firstGroup = args.boxes[box++].endGroup;
  const Box* b = &args.boxes[box];
  ulong units = b->row;
  for (uint a = 0; a < b->axisCount; a++) units *= b->axes[a].count;
  SHARE(i, units, get_group_id(0) - firstGroup, b->endGroup - firstGroup) {
    ulong rest = i / b->row, inRow = (i - rest * b->row) * b->unit, dst = b->dst + inRow, src = b->src + inRow;
    for (uint a = 0; a < b->axisCount; a++) {
      ulong outer = a + 1 < b->axisCount ? rest / b->axes[a].count : 0, index = rest - outer * b->axes[a].count;
      dst += index * b->axes[a].dst;
      src += index * b->axes[a].src;
      rest = outer;
    }
    switch (b->unit) {
      case 16: AT(uint4, dst) = AT(uint4, src); break;
      case 8: AT(uint2, dst) = AT(uint2, src); break;
      case 4: AT(uint, dst) = AT(uint, src); break;
      case 2: AT(ushort, dst) = AT(ushort, src); break;
      default: AT(uchar, dst) = AT(uchar, src);
    }
  }
}
