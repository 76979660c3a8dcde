// The built-in operators. Each must give the bits that package fold gives, which
// relies on the compiler flags: no fused multiply-add, no flushing, true division.
#pragma once

#include "lanes.cuh"

// An operator has combine, whose left operand comes from the lower ranks. It may
// replace enter, which sees each source value, and finish, which sees the results.
template <class T>
struct Operator {
  using Value = Register<T>;
  static INLINE Value enter(Value x) { return x; }
  template <int N>
  static INLINE void finish(Lanes<Value, N>&, uint64_t /* ranks */, uint64_t /* factor */) {}
};

// Sums and products of signed integers are instantiated as unsigned, so they wrap.
template <class T>
struct Sum : Operator<T> {
  static INLINE Register<T> combine(Register<T> x, Register<T> y) { return x + y; }
};

template <class T>
struct Prod : Operator<T> {
  static INLINE Register<T> combine(Register<T> x, Register<T> y) { return x * y; }
};

// quotient divides a magnitude of Bytes bytes by ranks > 0.
template <int Bytes, class U>
INLINE U quotient(U x, uint64_t ranks) {
  if constexpr (Bytes == 8) {
    return x / ranks;
  } else if constexpr (Bytes == 4) {
    return ranks >> 32 ? 0 : x / uint32_t(ranks);
  } else {
    // The reciprocal, rounded up in 31 bits, is shared by all lanes. It is exact
    // while x * ranks < 2^31; a larger divisor goes into x once at most.
    uint32_t divisor = min(ranks, uint64_t(1) << 16);
    if (Bytes == 2 && divisor > 1 << 15) return x >= divisor;
    return __umulhi(2 * x, 0x7fffffffu / divisor + 1);
  }
}

// divideByReciprocal divides by ranks > 0 with the bits of x / float(ranks), or else
// reports that it cannot and leaves x alone. The compiler's division takes a reciprocal
// for every lane, and a slow path for a zero in any: it cannot keep up with memory.
// If ranks is 0, it multiplies by factor.
template <int N>
INLINE bool divideByReciprocal(Lanes<float, N>& x, uint64_t ranks, float factor) {
  float divisor = ranks, reciprocal = ranks == 0 ? factor : 1 / divisor;
  if ((ranks & (ranks - 1)) == 0) {
    EACH(i, N) x.at[i] *= reciprocal;  // that of a power of two is exact
    return true;
  }
  // One correction by the remainder makes the estimate the nearest float, provided that
  // nothing underflows. Zeros, infinities and NaNs are their own quotients.
  bool tiny = false;
  EACH(i, N) tiny |= x.at[i] != 0 && fabsf(x.at[i]) < 0x1p-100f * divisor;
  if (tiny) return false;
  EACH(i, N) {
    float estimate = x.at[i] * reciprocal;
    float corrected = fmaf(fmaf(-divisor, estimate, x.at[i]), reciprocal, estimate);
    if (x.at[i] != 0 && isfinite(x.at[i])) x.at[i] = corrected;
  }
  return true;
}

template <class T, bool = std::is_integral_v<T>>
struct Avg : Sum<T> {
  template <int N>
  static INLINE void finish(Lanes<T, N>& x, uint64_t ranks, uint64_t factor) {
    if constexpr (std::is_same_v<T, float>) {
      if (divideByReciprocal(x, ranks, bitCast<float>(uint32_t(factor)))) return;
    } else if (ranks == 0) {
      EACH(i, N) x.at[i] *= bitCast<double>(factor);
      return;
    }
    EACH(i, N) x.at[i] /= T(ranks);
  }
};

template <class T>
struct Avg<T, true> : Operator<T> {
  using V = Register<T>;
  using U = std::make_unsigned_t<V>;

  static INLINE V combine(V x, V y) { return U(x) + U(y); }

  template <int N>
  static INLINE void finish(Lanes<V, N>& x, uint64_t ranks, uint64_t /* factor */) {
    EACH(i, N) x.at[i] = divide(x.at[i], ranks);
  }

  static INLINE V divide(V sum, uint64_t ranks) {
    V x = T(sum);
    if constexpr (std::is_signed_v<T>) {
      U q = quotient<sizeof(T)>(x < 0 ? -U(x) : U(x), ranks);
      return x < 0 ? -q : q;
    } else {
      return quotient<sizeof(T)>(x, ranks);
    }
  }
};

// orderOf maps a value to an integer of the same order, in which -0 is below +0 and
// every NaN is beyond all else: below if Least, above otherwise.
template <bool Least, class T>
INLINE auto orderOf(T x) {
  if constexpr (std::is_integral_v<T>) {
    return x;
  } else {
    using Int = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;
    constexpr Int top = sizeof(T) == 8 ? INT64_MAX : INT32_MAX;
    Int bits = bitCast<Int>(x);
    return isnan(x) ? (Least ? ~top : top) : bits < 0 ? bits ^ top : bits;
  }
}

template <class T, bool Least>
struct Extreme : Operator<T> {
  static INLINE Register<T> combine(Register<T> x, Register<T> y) {
#if __CUDA_ARCH__ >= 800
    if constexpr (std::is_same_v<T, float>) {
      if (Least) asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
      else asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
      return x;
    }
#endif
    auto a = orderOf<Least>(x), b = orderOf<Least>(y);
    return (Least ? b < a : b > a) ? y : x;
  }
};

template <class T> using Min = Extreme<T, true>;
template <class T> using Max = Extreme<T, false>;

template <class T>
struct BitAnd : Operator<T> {
  static INLINE Register<T> combine(Register<T> x, Register<T> y) { return x & y; }
};

template <class T>
struct BitOr : Operator<T> {
  static INLINE Register<T> combine(Register<T> x, Register<T> y) { return x | y; }
};

template <class T>
struct BitXor : Operator<T> {
  static INLINE Register<T> combine(Register<T> x, Register<T> y) { return x ^ y; }
};

template <class Bitwise>
struct Logical : Bitwise {
  using T = typename Bitwise::Value;
  static INLINE T enter(T x) { return x != 0; }
};

template <class T> using And = Logical<BitAnd<T>>;
template <class T> using Or = Logical<BitOr<T>>;
template <class T> using Xor = Logical<BitXor<T>>;

// Complex is aligned as its components are, as in Go.
template <class T>
struct Complex {
  T re, im;
};

template <class T>
struct Prod<Complex<T>> : Operator<Complex<T>> {
  static INLINE Complex<T> combine(Complex<T> x, Complex<T> y) {
    return {x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re};
  }
};

// Loc holds a V in the low bytes of value. The rest is padding.
template <class V>
struct Loc {
  uint64_t value;
  int64_t index;
};

template <class V, bool Least>
struct Extreme<Loc<V>, Least> : Operator<Loc<V>> {
  using Bits = std::conditional_t<sizeof(V) == 8, uint64_t, uint32_t>;

  static INLINE Loc<V> enter(Loc<V> x) { return {Bits(x.value), x.index}; }

  static INLINE Loc<V> combine(Loc<V> x, Loc<V> y) {
    auto a = orderOf<Least>(bitCast<V>(Bits(x.value)));
    auto b = orderOf<Least>(bitCast<V>(Bits(y.value)));
    bool right = a == b ? y.index < x.index : Least ? b < a : b > a;
    return {right ? y.value : x.value, right ? y.index : x.index};
  }
};
