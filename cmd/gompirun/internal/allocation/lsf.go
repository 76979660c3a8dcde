package allocation

import (
	"os"
	"strings"

	"github.com/gompirun/gompi/cmd/gompirun/internal/hostfile"
)

const (
	lsfCounts = "LSB_MCPU_HOSTS"
	lsfFile   = "LSB_DJOB_HOSTFILE"
)

func readLSF(variable string) (a Allocation, err error) {
	switch variable {
	case lsfCounts:
		a.List, err = hostfile.ParseCounts(os.Getenv(variable))
	case lsfFile:
		a, err = readFile(variable, 1)
	default:
		a.List, err = hostfile.ParseList(strings.Join(strings.Fields(os.Getenv(variable)), ","))
	}
	a.useProgram("blaunch", os.Getenv("LSF_BINDIR"))
	return a, err
}
