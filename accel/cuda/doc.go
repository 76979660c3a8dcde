// Package cuda is the back end for NVIDIA GPUs.
//
// It needs neither cgo nor the CUDA toolkit. The driver, libcuda.so.1, is loaded when a
// device is first asked for, and the operators come compiled from package kernels. It runs
// on Linux (amd64 and arm64) with a driver for CUDA 12.0 or later, on GPUs of compute
// capability 7.5 or later. There is machine code for capabilities 7.5, 8, 9, 10 and 12. A
// GPU of another needs a driver for CUDA 12.9, and [Open] refuses a driver that cannot load
// the kernels. Anywhere else the package still builds, and opening a device is an error that
// says what is missing.
//
// On Linux a program that imports it is linked dynamically against glibc, even with
// CGO_ENABLED=0, and so does not start in a scratch or Alpine image.
//
// Devices use their primary context, as the CUDA runtime does, so memory and streams can be
// shared with other CUDA libraries in the process. A call leaves its thread's current context
// as it found it. Buffers belong to whoever allocated them, as package accel describes, and
// any goroutine may use a device at any time.
//
// The operators for a family of types are loaded when one of them is first used, as is an
// operator from package expr, which the driver compiles. The driver then waits for the work on
// all the device's streams. It can also wait when memory is freed or unpinned, except for
// stream-ordered frees.
//
// A GPU's streams share a few hardware queues, and a stream that waits for a collective blocks
// its queue. So collectives can wait on 2 streams at a time with the driver's default of 8
// queues, and on 14 with CUDA_DEVICE_MAX_CONNECTIONS=32. Under MPS the default is 2 queues, which
// allow one such stream, and gompirun --mps raises it to 8. A stream also blocks its queue while it
// waits for an event of such a stream, or for host work that was queued on it. Keep the number of
// all these streams below the number of queues.
//
// This package's tests skip what needs a GPU when there is none, and fail instead if
// GOMPI_REQUIRE_GPU=1.
package cuda
