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
// [Load] loads a program's own kernels, and [Do] calls other CUDA libraries. docs/gpu.md says how
// they go together with collectives.
//
// This package's tests skip what needs a GPU when there is none, and fail instead if
// GOMPI_REQUIRE_GPU=1.
package cuda
