// A format says how values lie in memory: Stored is the element's type there,
// and decode and encode convert lanes of it to and from what operators work on.
#pragma once

#include "lanes.cuh"

// Plain values are stored as they are. So are partial results.
template <class T>
struct Plain {
  using Stored = T;
  template <int N>
  static INLINE Lanes<T, N> decode(Lanes<T, N> x) { return x; }
  template <int N>
  static INLINE Lanes<T, N> encode(Lanes<T, N> x) { return x; }
};

// Small integers are worked on in 32 bits. Whatever overflows stays in the high bits,
// until encode drops them.
template <class T>
struct Small {
  using Stored = T;
  static constexpr int PerWord = 4 / sizeof(T);

  template <int N>
  static INLINE Lanes<Register<T>, N> decode(Lanes<T, N> x) {
    if constexpr (N == 1) {
      return {x.at[0]};
    } else {
      auto words = bitCast<Lanes<uint32_t, N / PerWord>>(x);
      Lanes<Register<T>, N> wide;
      EACH(i, N) {
        asm("prmt.b32 %0, %1, 0, %2;" : "=r"(wide.at[i]) : "r"(words.at[i / PerWord]), "r"(picker(i % PerWord)));
      }
      return wide;
    }
  }

  template <int N>
  static INLINE Lanes<T, N> encode(Lanes<Register<T>, N> x) {
    if constexpr (N == 1) {
      return {T(x.at[0])};
    } else {
      Lanes<uint32_t, N / PerWord> words;
      EACH(i, N / PerWord) {
        auto* v = x.at + i * PerWord;
        if constexpr (PerWord == 2) words.at[i] = __byte_perm(v[0], v[1], 0x5410);
        else words.at[i] = __byte_perm(__byte_perm(v[0], v[1], 0x40), __byte_perm(v[2], v[3], 0x40), 0x5410);
      }
      return bitCast<Lanes<T, N>>(words);
    }
  }

  // picker is the selector with which prmt extends a lane of a word. Each digit names a
  // byte: 0 to 3 those of the word, 4 a zero, 8 to 11 the signs of the word's.
  static INLINE uint32_t picker(int lane) {
    int low = lane * sizeof(T), high = low + sizeof(T) - 1;
    int fill = std::is_signed_v<T> ? 8 + high : 4;
    return fill * 0x1100 + (sizeof(T) == 2 ? high : fill) * 0x10 + low;
  }
};

template <class T>
using Integer = std::conditional_t<(sizeof(T) < 4), Small<T>, Plain<T>>;

// Narrow floats are worked on as float. The hardware converts two at a time, and
// so does F: widen and narrow take and give a Pair, the first in its low half.
template <class F>
struct Narrow {
  using Stored = typename F::Bits;
  using Pair = typename F::Pair;

  template <int N>
  static INLINE Lanes<float, N> decode(Lanes<Stored, N> x) {
    if constexpr (N == 1) {
      return {F::widen(x.at[0]).x};
    } else {
      auto pairs = bitCast<Lanes<Pair, N / 2>>(x);
      Lanes<float2, N / 2> wide;
      EACH(i, N / 2) wide.at[i] = F::widen(pairs.at[i]);
      return bitCast<Lanes<float, N>>(wide);
    }
  }

  template <int N>
  static INLINE Lanes<Stored, N> encode(Lanes<float, N> x) {
    if constexpr (N == 1) {
      return {Stored(F::narrow(x.at[0], 0))};
    } else {
      Lanes<Pair, N / 2> pairs;
      EACH(i, N / 2) pairs.at[i] = F::narrow(x.at[2 * i], x.at[2 * i + 1]);
      return bitCast<Lanes<Stored, N>>(pairs);
    }
  }
};

// roundOff drops the low Drop bits of u, to nearest even.
template <int Drop>
INLINE uint32_t roundOff(uint32_t u) {
  return (u + (1u << (Drop - 1)) - 1 + (u >> Drop & 1)) >> Drop;
}

// roundToByte narrows x where no instruction does. Overflow is the code of the
// first magnitude that is not finite.
template <int Mantissa, int Bias, uint32_t Overflow>
INLINE uint32_t roundToByte(float x) {
  constexpr uint32_t minNormal = (128 - Bias) << 23;
  // The last place of this float is worth one subnormal step, so adding it rounds.
  constexpr uint32_t anchor = (127 + 24 - Bias - Mantissa) << 23;
  uint32_t magnitude = __float_as_uint(x) & 0x7fffffff;
  uint32_t code = magnitude < minNormal
                      ? __float_as_uint(fabsf(x) + __uint_as_float(anchor)) - anchor
                      : min(roundOff<23 - Mantissa>(magnitude - ((127 - Bias) << 23)), Overflow);
  return isnan(x) ? 0x7f : code | (__float_as_uint(x) >> 24 & 0x80);
}

struct Float16 {
  using Bits = uint16_t;
  using Pair = uint32_t;

  static INLINE float2 widen(Pair p) {
    float2 f;
    asm("{ .reg .b16 x, y; mov.b32 {x, y}, %2; cvt.f32.f16 %0, x; cvt.f32.f16 %1, y; }"
        : "=f"(f.x), "=f"(f.y)
        : "r"(p));
    return f;
  }

  static INLINE Pair narrow(float x, float y) {
    Pair p;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(p) : "f"(x), "f"(y));
#else
    asm("{ .reg .b16 x, y; cvt.rn.f16.f32 x, %1; cvt.rn.f16.f32 y, %2; mov.b32 %0, {x, y}; }"
        : "=r"(p)
        : "f"(x), "f"(y));
#endif
    return p;
  }
};

struct BFloat16 {
  using Bits = uint16_t;
  using Pair = uint32_t;

  static INLINE float2 widen(Pair p) {
    return {__uint_as_float(p << 16), __uint_as_float(p & 0xffff0000)};
  }

  static INLINE Pair narrow(float x, float y) {
#if __CUDA_ARCH__ >= 800
    Pair p;
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(p) : "f"(x), "f"(y));
    return p;
#else
    auto one = [](float f) { return isnan(f) ? 0x7fff : roundOff<16>(__float_as_uint(f)); };
    return one(x) | one(y) << 16;
#endif
  }
};

struct Float8E4M3 {
  using Bits = uint8_t;
  using Pair = uint16_t;

  static INLINE float2 widen(Pair p) {
#if __CUDA_ARCH__ >= 890
    uint32_t halves;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(p));
    return Float16::widen(halves);
#else
    // The same fields in a Float16, whose bias is 8 more. A magnitude of all ones
    // is NaN: adding one to it carries, and the carry fills the exponent.
    uint32_t spread = __byte_perm(p, 0, 0x1404);
    uint32_t magnitudes = (spread & 0x7f007f00) >> 1;
    uint32_t nans = (magnitudes + 0x00800080) & 0x40004000;
    float2 f = Float16::widen((spread & 0x80008000) | magnitudes | nans);
    return {f.x * 256, f.y * 256};
#endif
  }

  static INLINE Pair narrow(float x, float y) {
#if __CUDA_ARCH__ >= 890
    // The instruction saturates, where overflow must give NaN. 464 is halfway past
    // the largest value, and rounds down to it.
    auto guard = [](float f) { return fabsf(f) > 464 ? __uint_as_float(0x7fffffff) : f; };
    Pair p;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(p) : "f"(guard(x)), "f"(guard(y)));
    return p;
#else
    return roundToByte<3, 7, 0x7f>(x) | roundToByte<3, 7, 0x7f>(y) << 8;
#endif
  }
};

struct Float8E5M2 {
  using Bits = uint8_t;
  using Pair = uint16_t;

  // Each byte is the high half of a Float16.
  static INLINE float2 widen(Pair p) { return Float16::widen(__byte_perm(p, 0, 0x1404)); }

  static INLINE Pair narrow(float x, float y) {
#if __CUDA_ARCH__ >= 890
    // The instruction saturates, and the code after the largest value is infinity.
    // 61440 is halfway past that value, and rounds up.
    Pair p;
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %2, %1;" : "=h"(p) : "f"(x), "f"(y));
    if (fabsf(x) >= 61440) p += 0x0001;
    if (fabsf(y) >= 61440) p += 0x0100;
    return p;
#else
    return roundToByte<2, 15, 0x7c>(x) | roundToByte<2, 15, 0x7c>(y) << 8;
#endif
  }
};
