// The kernels of kernels.cu in OpenCL C. Each work-item computes one element and adds its terms in a
// fixed order, so every run gives the same bits.

static float dotOf(int n, global const float *x, int xStride, global const float *y, int yStride) {
	float sum = 0;
	for (int i = 0; i < n; i++) sum += x[i * xStride] * y[i * yStride];
	return sum;
}

// scramble is the output function of SplitMix64.
static ulong scramble(ulong x) {
	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
	x = (x ^ x >> 27) * 0x94d049bb133111eb;
	return x ^ x >> 31;
}

static ushort toBFloat16(float x) {
	return isnan(x) ? 0x7fff : (as_uint(x) + 0x7fff + (as_uint(x) >> 16 & 1)) >> 16;
}

kernel void draw(global float *in, global float *targets, global const uint *step, int rank) {
	int i = get_global_id(0);
	ulong bits = scramble(scramble((ulong)rank << 32 | *step) + i);
	float x = (int)(bits >> 32) * 0x1p-31f, y = (int)bits * 0x1p-31f;
	in[3 * i] = x;
	in[3 * i + 1] = y;
	targets[i] = sin(3 * x) * cos(2 * y);
}

kernel void activate(global float *out, global const float *in, global const float *params, int inputs, int outputs) {
	int i = get_global_id(0) / outputs, o = get_global_id(0) % outputs, row = inputs + 1;
	out[i * (outputs + 1) + o] = tanh(dotOf(row, params + o * row, 1, in + i * row, 1));
}

kernel void score(global float *slope, global const float *in, global const float *params, global const float *targets, int inputs, int batch) {
	int i = get_global_id(0), row = inputs + 1;
	slope[i] = 2 * (dotOf(row, params, 1, in + i * row, 1) - targets[i]) / batch;
}

kernel void differentiate(global ushort *gradient, global const float *slope, global const float *in, int inputs, int outputs, int batch) {
	int row = inputs + 1, o = get_global_id(0) / row, k = get_global_id(0) % row;
	gradient[o * row + k] = toBFloat16(dotOf(batch, slope + o, outputs, in + k, row));
}

kernel void propagate(global float *below, global const float *slope, global const float *in, global const float *params, int inputs, int outputs) {
	int i = get_global_id(0) / inputs, k = get_global_id(0) % inputs, row = inputs + 1;
	float a = in[i * row + k];
	below[i * inputs + k] = (1 - a * a) * dotOf(outputs, slope + i * outputs, 1, params + k, row);
}

kernel void update(global float *params, global float *velocity, global uint *step, global const ushort *gradient,
                   global const uint *failed, float momentum, float rate) {
	int i = get_global_id(0);
	if (*failed) return;
	velocity[i] = momentum * velocity[i] + as_float((uint)gradient[i] << 16);
	params[i] -= rate * velocity[i];
	if (i == 0) ++*step;
}
