// The copy of strided boxes: many of them in one launch.
//
// A thread copies one unit, and neighbouring threads the neighbouring units of a row. Each box
// has its own range of blocks, so that a corner beside a face costs one block.

#include "lanes.cuh"

constexpr int MaxBoxes = 30, MaxAxes = 4;

// The strides are in bytes.
struct Axis {
  uint64_t count, dst, src;
};

// A Box is rows of units, to which its addresses and strides are all aligned. Its axes begin with
// the innermost, and its blocks end before endBlock, where those of the next box begin.
struct Box {
  uint64_t dst, src, row;
  uint32_t endBlock;
  uint16_t unit, axisCount;
  Axis axes[MaxAxes];
};

// BoxArgs is mirrored by boxArgs in accel/cuda. It is under the 4 KiB that every driver allows.
struct BoxArgs {
  Box boxes[MaxBoxes];
};

template <class T>
INLINE void copyUnits(const Box& b, uint32_t firstBlock) {
  uint64_t units = b.row, stride = uint64_t(b.endBlock - firstBlock) * blockDim.x;
  for (int a = 0; a < b.axisCount; a++) units *= b.axes[a].count;
#pragma unroll 1
  for (uint64_t i = uint64_t(blockIdx.x - firstBlock) * blockDim.x + threadIdx.x; i < units; i += stride) {
    uint64_t rest = i / b.row, inRow = (i - rest * b.row) * sizeof(T), dst = b.dst + inRow, src = b.src + inRow;
#pragma unroll 1
    for (int a = 0; a < b.axisCount; a++) {
      uint64_t outer = a + 1 < b.axisCount ? rest / b.axes[a].count : 0, index = rest - outer * b.axes[a].count;
      dst += index * b.axes[a].dst;
      src += index * b.axes[a].src;
      rest = outer;
    }
    store(dst, load<T>(src));
  }
}

extern "C" __global__ void copy_boxes(const __grid_constant__ BoxArgs args) {
  uint32_t box = 0, firstBlock = 0;
  while (blockIdx.x >= args.boxes[box].endBlock) firstBlock = args.boxes[box++].endBlock;
  const Box& b = args.boxes[box];
  switch (b.unit) {
    case 16: copyUnits<uint4>(b, firstBlock); break;
    case 8: copyUnits<uint2>(b, firstBlock); break;
    case 4: copyUnits<uint32_t>(b, firstBlock); break;
    case 2: copyUnits<uint16_t>(b, firstBlock); break;
    default: copyUnits<uint8_t>(b, firstBlock);
  }
}
