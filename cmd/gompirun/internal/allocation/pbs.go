package allocation

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gompirun/gompi/internal/netauth"
)

// pbsCookie is a secret that PBS gives every task of a job, on all its hosts.
const pbsCookie = "PBS_JOBCOOKIE"

// readPBS reads the allocation of OpenPBS, PBS Professional or Torque. Their remote shells use the
// task manager, which gives a task /dev/null as its input and the job's own files as its output.
func readPBS(variable string) (Allocation, error) {
	a, err := readFile(variable, 1)
	secret := firstSet(pbsCookie)
	bin := pbsBinDir()
	tmrsh, pbsdsh := findProgram("pbs_tmrsh", bin), findProgram("pbsdsh", bin)
	_, secretErr := netauth.SecretFrom([]byte(os.Getenv(secret)))
	switch {
	case secret != "" && secretErr != nil:
		a.NoShell = pbsCookie + " is too short to be a key"
	case secret != "" && filepath.Base(os.Getenv(variable)) != os.Getenv("PBS_JOBID"):
		// Both commands know a host by its line in the original, and would pick the wrong one.
		a.NoShell = variable + " is not the file that PBS wrote"
	case tmrsh != "":
		a.Shell = func(host string) Shell {
			return Shell{Command: []string{tmrsh, host}, SecretVariable: secret, MayRefuse: true}
		}
	case pbsdsh != "" && secret != "":
		// Torque's -h wants the name that uname gives, which need not be the one in the file.
		lines := make(map[string]int)
		for i, h := range slices.Backward(a.Entries) {
			lines[h.Name] = i
		}
		a.Shell = func(host string) Shell {
			return Shell{Command: []string{pbsdsh, "-n", strconv.Itoa(lines[host]), "--"}, SecretVariable: secret, MayRefuse: true}
		}
	default:
		a.NoShell = "pbs_tmrsh is not in PATH"
	}
	return a, err
}

// pbsBinDir returns the directory of PBS's commands, which a job's PATH often lacks, or "".
func pbsBinDir() string {
	dir := os.Getenv("PBS_EXEC")
	conf, _ := os.ReadFile(cmp.Or(os.Getenv("PBS_CONF_FILE"), "/etc/pbs.conf")) // Torque has none
	for line := range strings.Lines(string(conf)) {
		if value, ok := strings.CutPrefix(strings.TrimSpace(line), "PBS_EXEC="); ok {
			dir = cmp.Or(dir, value)
		}
	}
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, "bin")
}
