#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define INLINE static inline __attribute__((always_inline))
#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void KERNEL_NAME
#define AT(T, address) (*(global T*)(address))

// Every loop over lanes is unrolled: an index known only at run time would take the array out of registers.
#define EACH(i, n) _Pragma("unroll") for (uint i = 0; i < (n); i++)

// SHARE has some work-groups go through the numbers below count. Each takes SPAN of them at a time, and
// its work-items take those in turn.
#define SHARE(i, count, group, groups)                                                \
  for (ulong first = (ulong)(group) * SPAN; first < (count); first += (ulong)(groups) * SPAN) \
    for (ulong i = first + get_local_id(0); i < min(first + SPAN, (ulong)(count)); i += GROUP_SIZE)

#define SHARE_IN_ROW(i, count) SHARE(i, count, get_group_id(0), get_num_groups(0))
