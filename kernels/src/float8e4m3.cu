#include "matrix.cuh"

NARROW_FLOATS(float8e4m3, Float8E4M3)
