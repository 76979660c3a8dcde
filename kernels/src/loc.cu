#include "matrix.cuh"

LOCS(locint32, int32_t)
LOCS(locint64, int64_t)
LOCS(locfloat32, float)
LOCS(locfloat64, double)
