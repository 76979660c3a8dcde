#include "matrix.cuh"

INTEGERS(uint64, int64)
