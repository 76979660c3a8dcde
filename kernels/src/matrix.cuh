// Which operators each family of types has. The name of an entry starts with
// operator_type; accel/cuda maps the rest of the matrix onto these.
#pragma once

#include "fold.cuh"

#define PLAIN(Op, type, T) ENTRIES(Op##_##type, Op<T>, Plain<T>)
#define INTEGER(Op, type) ENTRIES(Op##_##type, Op<type##_t>, Integer<type##_t>)

// Signed integers have their own entries only where the sign changes the bits.
#define INTEGERS(u, s)                                          \
  INTEGER(Sum, u) INTEGER(Prod, u)                              \
  INTEGER(And, u) INTEGER(Or, u) INTEGER(Xor, u)                \
  INTEGER(BitAnd, u) INTEGER(BitOr, u) INTEGER(BitXor, u)       \
  INTEGER(Min, u) INTEGER(Max, u) INTEGER(Avg, u)               \
  INTEGER(Min, s) INTEGER(Max, s) INTEGER(Avg, s)               \
  GUARDED(Sum_##u, Sum<u##_t>, Integer<u##_t>, Integer<u##_t>)

// Complex sums and averages are those of twice as many floats.
#define FLOATS(type, complex, T)                                                    \
  PLAIN(Sum, type, T) PLAIN(Prod, type, T) PLAIN(Min, type, T) PLAIN(Max, type, T)  \
  PLAIN(Avg, type, T) PLAIN(Prod, complex, Complex<T>)                              \
  GUARDED(Sum_##type, Sum<T>, Plain<T>, Plain<T>) GUARDED(Avg_##type, Avg<T>, Plain<T>, Plain<T>)

// From partial results to partial results is a fold of float32, and an average that is still
// partial is a sum. A wide fold is one to partial results, in which an average does divide.
#define PASSES(Op, type, F)                                                \
  ENTRIES(Op##_##type, Op<float>, Narrow<F>)                               \
  FOLDS(Op##_##type##_frompartial, Op<float>, Plain<float>, Narrow<F>, 1)  \
  FOLDS(Op##_##type##_topartial, Op<float>, Narrow<F>, Plain<float>, 2)
#define GUARDS(Op, type, F)                                              \
  GUARDED(Op##_##type, Op<float>, Narrow<F>, Narrow<F>)                  \
  GUARDED(Op##_##type##_topartial, Op<float>, Narrow<F>, Plain<float>)
#define NARROW_FLOATS(type, F)                                                        \
  PASSES(Sum, type, F) PASSES(Prod, type, F) PASSES(Min, type, F) PASSES(Max, type, F) \
  PASSES(Avg, type, F) GUARDS(Sum, type, F) GUARDS(Avg, type, F)

#define LOCS(type, V)                                   \
  ENTRIES(MinLoc_##type, Min<Loc<V>>, Plain<Loc<V>>)    \
  ENTRIES(MaxLoc_##type, Max<Loc<V>>, Plain<Loc<V>>)
