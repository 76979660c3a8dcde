// The kernels of the network, which kernels.go describes. Each thread computes one element and adds
// its terms in a fixed order, so every run gives the same bits.
//
// After a change, make kernels.ptx again with nvcc 12. The sed lets drivers since CUDA 12.0 load it,
// and ptxas checks that it needs nothing newer.
//
//	nvcc --ptx -arch=compute_75 -o - kernels.cu | sed 's/^\.version .*/.version 8.0/' >kernels.ptx
//	ptxas -arch=sm_75 -o /dev/null kernels.ptx

#include <cuda_bf16.h>
#include <stdint.h>

struct Shape {
	int batch, inputs, outputs;
};

static __device__ int thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

static __device__ float dot(int n, const float *x, int xStride, const float *y, int yStride) {
	float sum = 0;
	for (int i = 0; i < n; i++) sum += x[i * xStride] * y[i * yStride];
	return sum;
}

// mix is the output function of SplitMix64.
static __device__ uint64_t mix(uint64_t x) {
	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
	x = (x ^ x >> 27) * 0x94d049bb133111eb;
	return x ^ x >> 31;
}

extern "C" __global__ void draw(float *in, float *targets, const uint32_t *step, int rank, int batch) {
	int i = thread();
	if (i >= batch) return;
	uint64_t bits = mix(mix((uint64_t)rank << 32 | *step) + i);
	float x = (int32_t)(bits >> 32) * 0x1p-31f, y = (int32_t)bits * 0x1p-31f;
	in[3 * i] = x;
	in[3 * i + 1] = y;
	targets[i] = __sinf(3 * x) * __cosf(2 * y);
}

extern "C" __global__ void activate(float *out, const float *in, const float *params, Shape s) {
	int i = thread() / s.outputs, o = thread() % s.outputs, row = s.inputs + 1;
	if (i >= s.batch) return;
	out[i * (s.outputs + 1) + o] = tanhf(dot(row, params + o * row, 1, in + i * row, 1));
}

extern "C" __global__ void score(float *slope, const float *in, const float *params, const float *targets, Shape s) {
	int i = thread(), row = s.inputs + 1;
	if (i >= s.batch) return;
	slope[i] = 2 * (dot(row, params, 1, in + i * row, 1) - targets[i]) / s.batch;
}

extern "C" __global__ void differentiate(__nv_bfloat16 *gradient, const float *slope, const float *in, Shape s) {
	int row = s.inputs + 1, o = thread() / row, k = thread() % row;
	if (o >= s.outputs) return;
	gradient[o * row + k] = __float2bfloat16(dot(s.batch, slope + o, s.outputs, in + k, row));
}

extern "C" __global__ void propagate(float *below, const float *slope, const float *in, const float *params, Shape s) {
	int i = thread() / s.inputs, k = thread() % s.inputs, row = s.inputs + 1;
	if (i >= s.batch) return;
	float a = in[i * row + k];
	below[i * s.inputs + k] = (1 - a * a) * dot(s.outputs, slope + i * s.outputs, 1, params + k, row);
}

extern "C" __global__ void update(float *params, float *velocity, uint32_t *step, const __nv_bfloat16 *gradient,
                                  const uint32_t *failed, int count, float momentum, float rate) {
	int i = thread();
	if (i >= count || *failed) return;
	velocity[i] = momentum * velocity[i] + __bfloat162float(gradient[i]);
	params[i] -= rate * velocity[i];
	if (i == 0) ++*step;
}
