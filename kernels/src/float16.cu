#include "matrix.cuh"

NARROW_FLOATS(float16, Float16)
