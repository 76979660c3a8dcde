#include "matrix.cuh"

NARROW_FLOATS(bfloat16, BFloat16)
