#include "matrix.cuh"

FLOATS(float32, complex64, float)
