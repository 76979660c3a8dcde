
// The 16- and 8-bit floats are worked on as float. Each format has a function that widens its bits, and one
// that rounds to them.

// roundOff drops the low bits of u, to nearest even.
INLINE uint roundOff(uint u, uint bits) { return (u + (1u << (bits - 1)) - 1 + (u >> bits & 1)) >> bits; }

INLINE float widen_float16(ushort x) { return vload_half(0, (const private half*)&x); }

INLINE ushort narrow_float16(float x) {
  ushort bits;
  vstore_half_rte(x, 0, (private half*)&bits);
  return bits;
}

INLINE float widen_bfloat16(ushort x) { return as_float((uint)x << 16); }

INLINE ushort narrow_bfloat16(float x) { return isnan(x) ? 0x7fff : roundOff(as_uint(x), 16); }

// roundToByte rounds to an 8-bit float. overflow is the code of the first magnitude that is not finite.
INLINE uchar roundToByte(float x, uint fractionBits, uint bias, uint overflow) {
  uint magnitude = as_uint(x) & 0x7fffffff, minNormal = (128 - bias) << 23;
  // The last place of this float is worth one subnormal step, so adding it rounds.
  uint anchor = (127 + 24 - bias - fractionBits) << 23;
  uint code = magnitude < minNormal ? as_uint(fabs(x) + as_float(anchor)) - anchor
                                    : min(roundOff(magnitude - ((127 - bias) << 23), 23 - fractionBits), overflow);
  return isnan(x) ? 0x7f : code | (as_uint(x) >> 24 & 0x80);
}

// The same fields in a float16, whose bias is 8 more. A magnitude of all ones is NaN.
INLINE float widen_float8e4m3(uchar x) {
  return (x & 0x7f) == 0x7f ? NAN : widen_float16((x & 0x80) << 8 | (x & 0x7f) << 7) * 256;
}

INLINE uchar narrow_float8e4m3(float x) { return roundToByte(x, 3, 7, 0x7f); }

// The byte is the high half of a float16.
INLINE float widen_float8e5m2(uchar x) { return widen_float16(x << 8); }

INLINE uchar narrow_float8e5m2(float x) { return roundToByte(x, 2, 15, 0x7c); }
