package limits

import (
	"fmt"
	"io/fs"
	"strconv"
	"syscall"
)

// A Quota limits the processor time of all the processes in a cgroup together.
type Quota struct {
	// Cgroup is equal for the processes of one machine that share the quota.
	Cgroup string
	// Cores is how many cores they can keep busy all the time. It may be 0.
	Cores int
}

// Quotas reads the CPU quotas that hold now, the innermost first.
func (c Cgroups) Quotas() (quotas []Quota) {
	for _, dir := range c.cpu.dirs {
		var time, period int64
		if c.cpu.v1 {
			time, _ = readNumber(c.root, dir+"/cpu.cfs_quota_us") // -1 if there is no quota
			period, _ = readNumber(c.root, dir+"/cpu.cfs_period_us")
		} else {
			text, _ := fs.ReadFile(c.root, dir+"/cpu.max")
			_, _ = fmt.Sscan(string(text), &time, &period) // the time is "max" if there is no quota
		}
		if time > 0 && period > 0 {
			quotas = append(quotas, Quota{identify(c.root, dir), int(time / period)})
		}
	}
	return quotas
}

// identify returns the inode number of a cgroup if it has one, since its name differs between containers.
func identify(root fs.FS, dir string) string {
	if info, err := fs.Stat(root, dir); err == nil {
		if stat, ok := info.Sys().(*syscall.Stat_t); ok {
			return strconv.FormatUint(stat.Ino, 10)
		}
	}
	return dir
}
