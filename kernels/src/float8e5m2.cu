#include "matrix.cuh"

NARROW_FLOATS(float8e5m2, Float8E5M2)
