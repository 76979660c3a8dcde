package job

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
)

// process identifies a rank's process to the other ranks of its machine. It is zero where /proc does not show it.
type process struct {
	ID        int
	Namespace string // of the ID
}

func ownProcess() process {
	id, _ := os.Readlink("/proc/self")
	namespace, err := os.Readlink("/proc/self/ns/pid")
	if err != nil || id != strconv.Itoa(os.Getpid()) {
		return process{}
	}
	return process{os.Getpid(), namespace}
}

// stopped reports whether a signal or a debugger has stopped a process whose namespace is this one's.
func (p process) stopped() bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.ID)) // one that has gone is not stopped
	state := stat[bytes.LastIndexByte(stat, ')')+1:]
	return bytes.HasPrefix(state, []byte(" T")) || bytes.HasPrefix(state, []byte(" t"))
}
