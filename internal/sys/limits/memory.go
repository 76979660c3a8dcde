package limits

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// step is how much memory is taken between two checks.
	step = 1 << 20
	// maxMargin bounds what is left free below a limit for the heap, and for the steps of other processes.
	maxMargin = 64 << 20
	// noLimit is below the number by which version 1 says that there is no limit.
	noLimit = 1 << 62
	// maxAge is how long the limits are kept, since reading them takes longer than a small allocation.
	maxAge = time.Second
)

// Memory is the memory limits of some cgroups. The kernel does not refuse memory beyond them, but kills a
// process, so memory must be taken through Take or Touch. Swap is not counted. The zero value has no limits.
type Memory struct {
	root   fs.FS
	files  memoryFiles
	limits []memoryLimit
	readAt time.Time
}

type memoryLimit struct {
	dir, file string
	bytes     int64
}

// memoryFiles has the names that differ between the versions. All figures include a cgroup's descendants.
type memoryFiles struct {
	limit, usage string
	// reclaimable are the keys of memory.stat for what the kernel can drop. Shared memory is not in them.
	reclaimable []string
}

var (
	memoryV1 = memoryFiles{"memory.limit_in_bytes", "memory.usage_in_bytes", []string{"total_active_file", "total_inactive_file"}}
	memoryV2 = memoryFiles{"memory.max", "memory.current", []string{"active_file", "inactive_file", "slab_reclaimable"}}
)

// Memory returns the memory limits, as they were at most a second ago.
func (c Cgroups) Memory() Memory {
	m := c.latest.Load()
	if m == nil || time.Since(m.readAt) > maxAge {
		m = c.readMemory()
		c.latest.Store(m)
	}
	return *m
}

func (c Cgroups) readMemory() *Memory {
	m := &Memory{root: c.root, files: memoryV2, readAt: time.Now()}
	if c.memory.v1 {
		m.files = memoryV1
	}
	for i, dir := range c.memory.dirs {
		bytes, ok := readNumber(c.root, dir+"/"+m.files.limit)
		limit := memoryLimit{dir, m.files.limit, bytes}
		if ok && c.memory.v1 && i == len(c.memory.dirs)-1 {
			// Version 1 also shows the least limit of the ancestors that a container cannot see.
			const key = "hierarchical_memory_limit"
			if hidden := sumOfStats(c.root, dir, key); hidden > 0 && hidden < bytes {
				limit = memoryLimit{dir, "memory.stat: " + key, hidden}
			}
		}
		if ok && limit.bytes < noLimit && (i == 0 || !c.memory.v1 || coversDescendants(c.root, dir)) {
			m.limits = append(m.limits, limit)
		}
	}
	return m
}

// coversDescendants reports whether a cgroup of version 1 limits those below it, which old kernels let it decline.
func coversDescendants(root fs.FS, dir string) bool {
	on, ok := readNumber(root, dir+"/memory.use_hierarchy")
	return !ok || on != 0
}

// Limited reports whether there is any limit.
func (m Memory) Limited() bool { return len(m.limits) > 0 }

// Take calls take for successive parts of size bytes, until it fails. Before each part it checks that all
// the rest still fits, since other processes of the cgroup may be taking memory too. If not, it returns an
// error that names the limit and wraps ENOMEM.
func (m Memory) Take(size int64, take func(offset, size int64) error) error {
	for done := int64(0); done < size; done += step {
		for _, limit := range m.limits {
			if room := m.room(limit, size-done); room < size-done {
				return &limitError{syscall.ENOMEM, fmt.Sprintf("the cgroup may have %d bytes of memory (/%s/%s), of which %d are available",
					limit.bytes, limit.dir, limit.file, max(room+done, 0))}
			}
		}
		if err := take(done, min(step, size-done)); err != nil {
			return err
		}
	}
	return nil
}

// Touch is Take for the pages of a new private mapping.
func (m Memory) Touch(b []byte) error {
	page := int64(os.Getpagesize())
	return m.Take(int64(len(b)), func(offset, size int64) error {
		for i := offset; i < offset+size; i += page {
			b[i] = 0
		}
		return nil
	})
}

// room returns how many more bytes fit below a limit. It counts the caches only if the bytes that are
// wanted do not fit without them.
func (m Memory) room(limit memoryLimit, wanted int64) int64 {
	usage, _ := readNumber(m.root, limit.dir+"/"+m.files.usage)
	room := limit.bytes - min(limit.bytes/16, maxMargin) - usage
	// The kernel charges eight bytes for each page in a page table, and as many in a shared file's index.
	const overhead = 256
	if room-room/overhead < wanted {
		room += sumOfStats(m.root, limit.dir, m.files.reclaimable...)
	}
	return room - room/overhead
}

// sumOfStats adds up some of the figures in a cgroup's memory.stat.
func sumOfStats(root fs.FS, dir string, keys ...string) (sum int64) {
	text, _ := fs.ReadFile(root, dir+"/memory.stat")
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if n, err := strconv.ParseInt(value, 10, 64); err == nil && slices.Contains(keys, key) {
			sum += n
		}
	}
	return sum
}
