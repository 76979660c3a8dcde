#include "matrix.cuh"

// Limb is that of package exact, whose Plus this must agree with.
struct Limb {
  uint64_t lo, hi;
};

template <>
struct Sum<Limb> : Operator<Limb> {
  static INLINE bool overflowed(Limb x) { return (x.hi + (uint64_t(1) << 62)) >> 63; }

  static INLINE Limb combine(Limb x, Limb y) {
    if (overflowed(x) || overflowed(y)) return {0, uint64_t(1) << 63};
    uint64_t lo = x.lo + y.lo;
    return {lo, x.hi + y.hi + (lo < x.lo)};
  }
};

PLAIN(Sum, limb, Limb)
GUARDED(Sum_limb, Sum<Limb>, Plain<Limb>, Plain<Limb>)
