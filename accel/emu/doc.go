// Package emu is a device made of software. It behaves as a GPU does, so that code for
// devices runs anywhere, and it is strict, so that a missing wait or a wrong pointer
// fails without a GPU. It is not fast.
//
// The devices have 8 GiB each, counted per process and backed only where touched. On Linux,
// processes of one user that see each other in /proc can share device memory.
//
// GOMPI_EMU_DEVICES says how many there are, from 1 to 8; the default is 4. GOMPI_EMU_LINKS
// says which can reach each other's memory: all, none, or groups with commas between. The
// default is 0-1,2-3,4-5,6-7, and 0-3,4-7,0+4 is two groups of four with one link between them.
// GOMPI_EMU_QUEUES says how many hardware queues each has, from 1 to the default of 32. With
// more busy streams than that, some share a queue, and a held stream holds all work behind it.
// All three are read when a device is opened. [Traffic] counts the bytes that cross each link.
//
// The host cannot dereference a device address. Fresh memory is not zero: it holds the
// byte 0x7f, throughout up to 4 MiB and in the first and last MiB of a larger allocation.
// Memory that the pool hands out again holds what was left in it.
//
// A stream runs on a goroutine of its own, some tens of microseconds behind the calls
// that feed it. Each piece of work checks, when its turn comes, that its operands are
// live, aligned, within bounds and within its device's reach. As on a GPU, work that
// fails leaves the device failed until it is closed: what is queued is dropped, and
// every stream and event reports the first failure.
//
// It has the trap of NVIDIA's driver: a kernel's first launch and the release of memory wait
// until no stream is held, and meanwhile no other call on the device returns. [Launch] runs Go
// code as a kernel. Streams can be captured, and what would spoil a capture on a GPU does so here.
//
// Callers own the buffers that they allocate, and free them before they close the
// device. Everything may be used from any goroutine, concurrently.
package emu
