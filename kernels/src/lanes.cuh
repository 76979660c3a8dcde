// Lanes are the neighbouring elements that one thread holds in registers.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#define INLINE __device__ __forceinline__

// Every loop over lanes is unrolled: an index known only at run time would move
// the array to local memory.
#define EACH(i, n) _Pragma("unroll") for (int i = 0; i < (n); i++)

template <class T, int N>
struct Lanes {
  T at[N];
};

template <class To, class From>
INLINE To bitCast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// Register is the type in which a T is worked on: small integers widen to 32 bits.
template <class T>
using Register = std::conditional_t<(sizeof(T) < 4),
                                    std::conditional_t<std::is_signed_v<T>, int32_t, uint32_t>, T>;

// Word is the type that moves Bytes aligned bytes in one instruction.
template <int Bytes>
using Word = std::conditional_t<Bytes == 16, uint4, std::conditional_t<Bytes == 8, uint2, uint32_t>>;

// load and store move a Word in one instruction, which the compiler would otherwise
// be free to split, and any other T as its alignment allows.
template <class T>
INLINE T load(uint64_t address) {
  T x;
  if constexpr (std::is_same_v<T, uint4>) {
    asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w)
                 : "l"(address)
                 : "memory");
  } else if constexpr (std::is_same_v<T, uint2>) {
    asm volatile("ld.global.v2.u32 {%0, %1}, [%2];" : "=r"(x.x), "=r"(x.y) : "l"(address) : "memory");
  } else {
    x = *static_cast<const T*>(__cvta_global_to_generic(address));
  }
  return x;
}

template <class T>
INLINE void store(uint64_t address, T x) {
  if constexpr (std::is_same_v<T, uint4>) {
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};"
                 :
                 : "l"(address), "r"(x.x), "r"(x.y), "r"(x.z), "r"(x.w)
                 : "memory");
  } else if constexpr (std::is_same_v<T, uint2>) {
    asm volatile("st.global.v2.u32 [%0], {%1, %2};" : : "l"(address), "r"(x.x), "r"(x.y) : "memory");
  } else {
    *static_cast<T*>(__cvta_global_to_generic(address)) = x;
  }
}
