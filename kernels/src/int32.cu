#include "matrix.cuh"

INTEGERS(uint32, int32)
