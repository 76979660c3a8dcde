package collective_test

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// descriptors returns what each descriptor of this process refers to.
func descriptors() map[int]string {
	all := map[int]string{}
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, e := range entries {
		if fd, err := strconv.Atoi(e.Name()); err == nil {
			all[fd], _ = os.Readlink("/proc/self/fd/" + e.Name())
		}
	}
	return all
}

// leftOpen returns an error if this process still has a socket or shared memory of a job.
func leftOpen() error {
	for fd, target := range descriptors() {
		if fd > 2 && (strings.HasPrefix(target, "socket:") || strings.HasPrefix(target, "/memfd:gompi ")) {
			return fmt.Errorf("descriptor %d, of %s, is left open", fd, target)
		}
	}
	maps, err := os.ReadFile("/proc/self/maps")
	if strings.Contains(string(maps), "/memfd:gompi ") {
		return errors.New("shared memory is left mapped")
	}
	return err
}
