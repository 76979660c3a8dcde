package limits

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
)

const (
	mib       = 1 << 20
	unlimited = "9223372036854771712"
)

func mebibytes(n int) string { return fmt.Sprint(n * mib) }

// version2 has the process in /job/step.
func version2(files ...string) fstest.MapFS {
	return tree(append([]string{
		"proc/self/cgroup", "0::/job/step",
		"proc/self/mountinfo", "1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:9 / /cg rw shared:4 - cgroup2 cgroup2 rw",
	}, files...)...)
}

// version1 has the process in /job/step too, beside a hierarchy of version 2 without controllers.
func version1(files ...string) fstest.MapFS {
	return tree(append([]string{
		"proc/self/cgroup", "0::/other\n3:cpuset:/other\n2:cpu,cpuacct:/job/step\n1:memory:/job/step",
		"proc/self/mountinfo", "2 1 0:9 / /unified rw - cgroup2 cgroup2 rw\n3 1 0:10 / /cpuset rw - cgroup cgroup rw,cpuset\n" +
			"4 1 0:11 / /cpu rw - cgroup cgroup rw,cpu,cpuacct\n5 1 0:12 / /memory rw - cgroup cgroup rw,memory",
		"memory/release_agent", "",
	}, files...)...)
}

func TestWhichCgroupsAreVisible(t *testing.T) {
	for _, c := range []struct {
		name, top, at string
		want          []string
	}{
		{"/a/b", "/", "/cg", []string{"cg/a/b", "cg/a", "cg"}},
		{"/", "/", "/cg", []string{"cg"}},
		{"/docker/x/a", "/docker/x", "/cg", []string{"cg/a", "cg"}},
		{"/a:b c", `/a:b\040c`, `/my\040cg`, []string{"my cg"}},
		{"/docker/xy", "/docker/x", "/cg", nil},
		{"/../outside", "/", "/cg", nil},
	} {
		root := tree("proc/self/cgroup", "0::"+c.name, "proc/self/mountinfo", "short\n2 1 0:9 "+c.top+" "+c.at+" rw - cgroup2 none rw")
		if got := FindCgroups(root).memory.dirs; !slices.Equal(got, c.want) {
			t.Errorf("%s in a mount of %s: got %q, want %q", c.name, c.top, got, c.want)
		}
	}
}

func takeNothing(int64, int64) error { return nil }

func TestMemoryLimits(t *testing.T) {
	for name, c := range map[string]struct {
		root  fstest.MapFS
		fits  int64  // mebibytes
		limit string // refuses a fifth more
	}{
		"no cgroups":  {tree(), 100, ""},
		"v2 no limit": {version2("cg/job/step/memory.max", "max"), 100, ""},
		"v2":          {version2("cg/job/step/memory.max", mebibytes(160), "cg/job/step/memory.current", mebibytes(40)), 100, "167772160 bytes of memory (/cg/job/step/memory.max)"},
		"v2 fuller parent": {version2("cg/job/step/memory.max", mebibytes(160),
			"cg/job/memory.max", mebibytes(320), "cg/job/memory.current", mebibytes(280)), 19, "/cg/job/memory.max"},
		"v2 caches": {version2("cg/job/memory.max", mebibytes(160), "cg/job/memory.current", mebibytes(160), "cg/job/memory.stat",
			"file "+mebibytes(150)+"\nshmem "+mebibytes(90)+"\nactive_file "+mebibytes(30)+"\ninactive_file "+mebibytes(30)), 45, "/cg/job/memory.max"},
		"v1 no limit": {version1("memory/job/step/memory.limit_in_bytes", unlimited), 100, ""},
		"v1 parent with caches": {version1("memory/job/step/memory.limit_in_bytes", unlimited,
			"memory/job/memory.limit_in_bytes", mebibytes(160), "memory/job/memory.usage_in_bytes", mebibytes(160),
			"memory/job/memory.stat", "inactive_file "+mebibytes(50)+"\ntotal_inactive_file "+mebibytes(60)), 45, "/memory/job/memory.limit_in_bytes"},
		"v1 flat parent": {version1("memory/job/memory.limit_in_bytes", mebibytes(16), "memory/job/memory.use_hierarchy", "0"), 100, ""},
		"v1 hidden parent": {version1("proc/self/mountinfo", "5 1 0:12 /job/step /in rw - cgroup cgroup rw,memory",
			"in/memory.limit_in_bytes", unlimited, "in/memory.stat", "hierarchical_memory_limit "+mebibytes(64)), 55, "hierarchical_memory_limit"},
	} {
		m := FindCgroups(c.root).Memory()
		if err := m.Take(c.fits*mib, takeNothing); err != nil || m.Limited() != (c.limit != "") {
			t.Errorf("%s: %v, limited %t", name, err, m.Limited())
		}
		if c.limit == "" {
			continue
		}
		err := m.Take(c.fits*mib*6/5, func(int64, int64) error { return errors.New("memory was taken") })
		if !errors.Is(err, syscall.ENOMEM) || !strings.Contains(Explain(err).Error(), c.limit) {
			t.Errorf("%s: got %v, want %q", name, err, c.limit)
		}
	}
}

func TestTakeNoticesWhatOtherProcessesTake(t *testing.T) {
	for _, processes := range []int64{1, 2} {
		root, used := version2("cg/job/memory.max", mebibytes(100)), int64(0)
		err := FindCgroups(root).Memory().Take(60*mib+1, func(_, size int64) error {
			used += processes * size
			root["cg/job/memory.current"] = &fstest.MapFile{Data: fmt.Append(nil, used)}
			return nil
		})
		if processes == 1 && (err != nil || used != 60*mib+1) || processes == 2 && (!Reached(err) || used > 100*mib) {
			t.Errorf("%d processes took %d bytes: %v", processes, used, err)
		}
	}
}

func TestQuotas(t *testing.T) {
	for name, c := range map[string]struct {
		root fstest.MapFS
		want []Quota
	}{
		"no cgroups": {tree(), nil},
		"v2": {
			version2("cg/job/step/cpu.max", "50000 100000", "cg/job/cpu.max", "max 100000", "cg/cpu.max", "250000 100000"),
			[]Quota{{"cg/job/step", 0}, {"cg", 2}},
		},
		"v1": {
			version1("cpu/job/step/cpu.cfs_quota_us", "-1", "cpu/job/step/cpu.cfs_period_us", "1000",
				"cpu/job/cpu.cfs_quota_us", "4000", "cpu/job/cpu.cfs_period_us", "1000"),
			[]Quota{{"cpu/job", 4}},
		},
		"malformed": {version2("cg/job/cpu.max", "100 0", "cg/cpu.max", ""), nil},
	} {
		if got := FindCgroups(c.root).Quotas(); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
