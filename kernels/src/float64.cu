#include "matrix.cuh"

FLOATS(float64, complex128, double)
