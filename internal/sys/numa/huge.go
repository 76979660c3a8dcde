package numa

import (
	"errors"
	"io/fs"
	"strings"
)

// HugePageSize returns the size of a transparent huge page, or says why there are none.
func HugePageSize(root fs.FS) (int, error) {
	const dir = "sys/kernel/mm/transparent_hugepage/"
	r := &reader{root: root}
	if strings.Contains(r.text(dir+"enabled"), "[never]") {
		return 0, errors.New("/" + dir + "enabled is set to never")
	}
	size := r.number(dir+"hpage_pmd_size", r.text(dir+"hpage_pmd_size"))
	return size, r.err
}
