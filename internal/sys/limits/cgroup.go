package limits

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Cgroups are the cgroups of a process that it can see. A file that is missing or malformed sets no limit.
type Cgroups struct {
	root        fs.FS
	memory, cpu hierarchy
	latest      *atomic.Pointer[Memory]
}

// A hierarchy is the process's cgroup for one controller, and the ancestors of that.
type hierarchy struct {
	dirs []string // the innermost first
	v1   bool
}

var own = sync.OnceValue(func() Cgroups { return FindCgroups(os.DirFS("/")) })

// OwnCgroups returns the cgroups that this process was in at the first call.
func OwnCgroups() Cgroups { return own() }

// FindCgroups returns the cgroups that a root file system describes.
func FindCgroups(root fs.FS) Cgroups {
	memberships, _ := fs.ReadFile(root, "proc/self/cgroup")
	mounts, _ := fs.ReadFile(root, "proc/self/mountinfo")
	find := func(controller string) (h hierarchy) {
		var name string
		name, h.v1 = membership(string(memberships), controller)
		for line := range strings.Lines(string(mounts)) {
			// Of several mounts, the one that shows the most ancestors is best.
			if dirs := dirsInMount(line, name, controller, h.v1); len(dirs) > len(h.dirs) {
				h.dirs = dirs
			}
		}
		// Only the root of version 1 has this file. It can have no limits, and its figures are slow to read.
		h.dirs = slices.DeleteFunc(h.dirs, func(dir string) bool {
			_, err := fs.Stat(root, dir+"/release_agent")
			return err == nil
		})
		return h
	}
	return Cgroups{root, find("memory"), find("cpu"), new(atomic.Pointer[Memory])}
}

// membership returns the name of the process's cgroup for a controller, from lines such as
// "4:cpu,cpuacct:/job". Version 2, whose line lists no controller, has those that version 1 does not.
func membership(lines, controller string) (name string, v1 bool) {
	for line := range strings.Lines(lines) {
		switch fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); {
		case len(fields) < 3:
		case listed(fields[1], controller):
			return fields[2], true
		case fields[1] == "":
			name = fields[2]
		}
	}
	return name, false
}

func listed(list, item string) bool { return slices.Contains(strings.Split(list, ","), item) }

// dirsInMount returns the directories of a cgroup and its ancestors in the mount that a line of mountinfo
// describes, or nothing if the cgroup is not in that mount.
func dirsInMount(line, name, controller string, v1 bool) (dirs []string) {
	before, after, _ := strings.Cut(line, " - ")
	mount, system := strings.Fields(before), strings.Fields(after)
	if len(mount) < 5 || len(system) < 2 || name == "" {
		return nil
	}
	kind, options := system[0], system[len(system)-1]
	if v1 && (kind != "cgroup" || !listed(options, controller)) || !v1 && kind != "cgroup2" {
		return nil
	}
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace
	top, at := strings.TrimSuffix(unescape(mount[3]), "/"), unescape(mount[4])
	below, inside := strings.CutPrefix(name+"/", top+"/")
	if !inside || strings.HasPrefix(below, "../") {
		return nil
	}
	for below = path.Clean("/" + below); ; below = path.Dir(below) {
		dirs = append(dirs, strings.TrimPrefix(path.Join(at, below), "/"))
		if below == "/" {
			return dirs
		}
	}
}
