package numa

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Invariant: the kernel reads and writes only the slices and variables whose addresses are
// converted within the call's own arguments.

// maskOf returns a set of nodes, and its length as the kernel wants it: one more than its bits.
func maskOf(ids []int) (*uint64, uintptr) {
	words := []uint64{0}
	for _, id := range ids {
		words = append(words, make([]uint64, max(id/64+1-len(words), 0))...)
		words[id/64] |= 1 << (id % 64)
	}
	return &words[0], uintptr(64*len(words) + 1)
}

func failure(call string, errno unix.Errno) error {
	if errno == 0 {
		return nil
	}
	return os.NewSyscallError(call, errno)
}

// Place sets the policy for the future pages of b, which starts on a page.
func Place(b []byte, mode Mode, ids ...int) error {
	mask, bits := maskOf(ids)
	_, _, errno := unix.Syscall6(unix.SYS_MBIND, uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), uintptr(mode), uintptr(unsafe.Pointer(mask)), bits, 0)
	return failure("mbind", errno)
}

func setThreadPolicy(mode Mode, ids ...int) error {
	mask, bits := maskOf(ids)
	_, _, errno := unix.Syscall(unix.SYS_SET_MEMPOLICY, uintptr(mode), uintptr(unsafe.Pointer(mask)), bits)
	return failure("set_mempolicy", errno)
}

func threadHasDefaultPolicy() bool {
	var mode int32
	_, _, errno := unix.Syscall6(unix.SYS_GET_MEMPOLICY, uintptr(unsafe.Pointer(&mode)), 0, 0, 0, 0, 0)
	return errno == 0 && Mode(mode) == byDefault
}

// Here returns the node that the caller is running on, or -1 if it is not known.
func Here() int {
	var node uint32
	if _, _, errno := unix.RawSyscall(unix.SYS_GETCPU, 0, uintptr(unsafe.Pointer(&node)), 0); errno != 0 {
		return -1
	}
	return int(node)
}

// Locate asks the kernel for the node of each page that b touches. It is negative for a page
// that is not in this process's page tables.
func Locate(b []byte) ([]int32, error) {
	page, start := uintptr(os.Getpagesize()), uintptr(unsafe.Pointer(unsafe.SliceData(b)))
	var pages []uintptr
	for p := start / page * page; p < start+uintptr(len(b)) && len(b) > 0; p += page {
		pages = append(pages, p)
	}
	if pages == nil {
		return nil, nil
	}
	nodes := make([]int32, len(pages))
	_, _, errno := unix.Syscall6(unix.SYS_MOVE_PAGES, 0, uintptr(len(pages)), uintptr(unsafe.Pointer(&pages[0])), 0, uintptr(unsafe.Pointer(&nodes[0])), 0)
	return nodes, failure("move_pages", errno)
}

// AdviseHuge asks for transparent huge pages in b, which starts on a page.
func AdviseHuge(b []byte) error {
	return os.NewSyscallError("madvise", unix.Madvise(b, unix.MADV_HUGEPAGE))
}
