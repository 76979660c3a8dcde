package allocation

import (
	"os"
	"path/filepath"
)

// readGridEngine reads the allocation of a parallel environment. qrsh is refused in one without
// control_slaves. It does not get -V, which would give every host the GPUs and directories of this one.
func readGridEngine(variable string) (Allocation, error) {
	a, err := readFile(variable, 1)
	a.useProgram("qrsh", filepath.Join(os.Getenv("SGE_ROOT"), "bin", os.Getenv("ARC")), "-inherit")
	return a, err
}
