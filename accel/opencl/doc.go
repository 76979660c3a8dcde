// Package opencl is the back end for devices that have an OpenCL runtime, such as Intel's and AMD's GPUs.
//
// It needs no cgo. The loader, libOpenCL.so.1, is loaded when a device is first asked for. It runs on Linux (amd64
// and arm64), with devices that have Intel's unified shared memory (USM) or else coarse-grained shared virtual memory
// (SVM). Anywhere else the package still builds, and opening a device is an error that says what is missing. As with
// package cuda, a program that imports it is linked dynamically against glibc.
//
// Each operator is compiled when it is first used, and kept in the user's cache directory for later processes. Results have
// the host's bits. An operator that a device cannot compute exactly runs on the host.
//
// OpenCL has less than CUDA: no graphs, no memory that other processes can map, and no pinning of existing memory. A call
// that needs what a device lacks returns an error that gives the reason and matches [errors.ErrUnsupported]. docs/opencl.md
// has the details.
//
// Each device has a context of its own. A stream's handle is a cl_command_queue of that context, and a buffer's address is
// a USM or an SVM pointer in it. Buffers belong to whoever allocated them, as package accel describes, and any goroutine may
// use a device at any time.
//
// Runtimes replace signal handlers while they load. This package puts Go's back within about a millisecond. A signal that
// arrives meanwhile goes to the runtime, so a program that handles signals should call [Count] or [Open] early.
package opencl
