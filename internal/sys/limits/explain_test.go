package limits

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
)

// tree returns a file system with these names and contents, in turn.
func tree(files ...string) fstest.MapFS {
	root := fstest.MapFS{}
	for i := 0; i < len(files); i += 2 {
		root[files[i]] = &fstest.MapFile{Data: []byte(files[i+1] + "\n")}
	}
	return root
}

func TestEachErrorNamesItsLimit(t *testing.T) {
	const maps, most = "proc/self/maps", "proc/sys/vm/max_map_count"
	for _, c := range []struct {
		err     error
		root    fstest.MapFS
		limited int // the resource that has a limit
		want    string
	}{
		{syscall.EMFILE, tree(), syscall.RLIMIT_NOFILE, "4096 open files (ulimit -n)"},
		{syscall.ENFILE, tree("proc/sys/fs/file-max", "99"), -1, "99 open files (sysctl fs.file-max)"},
		{syscall.ENFILE, tree(), -1, "(sysctl fs.file-max)"},
		{syscall.EFBIG, tree(), syscall.RLIMIT_FSIZE, "4096 bytes (ulimit -f)"},
		{syscall.EFBIG, tree(), syscall.RLIMIT_AS, ""},
		{syscall.ENOMEM, tree(most, "5000", maps, "one"), syscall.RLIMIT_AS, "4 KiB of address space (ulimit -v)"},
		{syscall.ENOMEM, tree(most, "5000", maps, strings.Repeat("one\n", 5000)), syscall.RLIMIT_AS, "5000 mappings (sysctl vm.max_map_count)"},
		{syscall.ENOMEM, tree(), syscall.RLIMIT_DATA, "(ulimit -d)"},
		{syscall.ENOMEM, tree("proc/sys/vm/overcommit_memory", "2"), -1, "vm.overcommit_memory"},
		{syscall.ENOMEM, tree("proc/sys/vm/overcommit_memory", "0"), -1, ""},
	} {
		got := describe(c.err, c.root, func(resource int) (int64, bool) { return 4096, resource == c.limited })
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%v: got %q, want %q", c.err, got, c.want)
		}
	}
}

func TestExplainKeepsTheCauseAndExplainsOnce(t *testing.T) {
	err := Explain(fmt.Errorf("dial: %w", Explain(syscall.EMFILE)))
	if !errors.Is(err, syscall.EMFILE) || !Reached(err) || strings.Count(err.Error(), "ulimit -n") != 1 {
		t.Errorf("got %v", err)
	}
	for _, other := range []error{nil, io.EOF, syscall.ECONNREFUSED} {
		if got := Explain(other); !errors.Is(got, other) || Reached(got) {
			t.Errorf("%v became %v", other, got)
		}
	}
}
