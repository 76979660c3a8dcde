#include "matrix.cuh"

INTEGERS(uint8, int8)
