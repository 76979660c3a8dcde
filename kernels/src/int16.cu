#include "matrix.cuh"

INTEGERS(uint16, int16)
