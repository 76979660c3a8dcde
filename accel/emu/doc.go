// Package emu is a device made of software. It behaves as a GPU does, so that code for
// devices runs anywhere, and it is strict, so that a missing wait or a wrong pointer
// fails without a GPU. It is not fast.
//
// There are four devices of 8 GiB each, counted per process and backed only where
// touched. Devices 0 and 1 can reach each other's memory, as can 2 and 3. On Linux,
// processes of one user that see each other in /proc can share device memory.
//
// The host cannot dereference a device address. Fresh memory is not zero: it holds the
// byte 0x7f, throughout up to 4 MiB and in the first and last MiB of a larger allocation.
//
// A stream runs on a goroutine of its own, some tens of microseconds behind the calls
// that feed it. Each piece of work checks, when its turn comes, that its operands are
// live, aligned, within bounds and within its device's reach. As on a GPU, work that
// fails leaves the device failed until it is closed: what is queued is dropped, and
// every stream and event reports the first failure.
//
// Callers own the buffers that they allocate, and free them before they close the
// device. Everything may be used from any goroutine, concurrently.
package emu
