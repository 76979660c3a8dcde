package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/launch"

	"github.com/gompirun/gompi/internal/fault/ranklist"
)

func planned(args ...string) (launch.Job, error) {
	o, err := parseOptions(args)
	if err != nil {
		return launch.Job{}, err
	}
	job, _, err := o.plan()
	return job, err
}

// placement gives each host's way in and ranks, with this host as "here".
func placement(args string) string {
	job, err := planned(strings.Fields(args)...)
	if err != nil {
		return err.Error()
	}
	var parts []string
	for _, h := range job.Hosts {
		switch {
		case len(h.Command) == 0 && h.Name == must(os.Hostname()):
			h.Name = "here"
		case h.Command[0] != "ssh":
			h.Name = filepath.Base(h.Command[0]) + ":" + h.Name
		}
		parts = append(parts, h.Name+"="+ranklist.Column(h.Ranks))
	}
	return strings.Join(parts, " ")
}

func checkPlacements(t *testing.T, cases map[string]string) {
	t.Helper()
	for args, want := range cases {
		if got := placement(args); got != want {
			t.Errorf("%s: got %q, want %q", args, got, want)
		}
	}
}

func TestPlacement(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "hosts")
	check(os.WriteFile(file, []byte("a slots=2 max_slots=3\nb:0\nc max_slots=1\n"), 0o600))
	checkPlacements(t, map[string]string{
		"-n 3 p":                          "here=0-2",
		"-N 3 p":                          "here=0-2",
		"-H a,b p":                        "a=0 b=1",
		"-host a:2 --hosts=b:3 p":         "a=0-1 b=2-4",
		"-H a,b,A p":                      "a=0-1 b=2",
		"-H a:2,b:3 -np 3 p":              "a=0-1 b=2",
		"-H a:4,b:4 -n 2 p":               "a=0-1",
		"-H a,b -n 5 p":                   "a=0-2 b=3-4",
		"-H a:2,b -n 7 --oversubscribe p": "a=0-4 b=5-6",
		"-H a:3,b:1,c:2 --map-by node p":  "a=0,3,5 b=1 c=2,4",
		"-H a:2,b -n 5 -map-by NODE:OVERSUBSCRIBE p":    "a=0,2-3 b=1,4",
		"-H n[1-2],x:0 -ppn 2 p":                        "n1=0-1 n2=2-3",
		"-H a,b --map-by ppr:3:node -n 4 p":             "a=0-2 b=3",
		"-H a,b -N 2 -n 5 p":                            "the hosts take at most 4 ranks, not 5",
		"-H a,b,a,b p":                                  "a=0-1 b=2-3",
		"-H a,b,A,b --map-by seq p":                     "a=0,2 b=1,3",
		"-H a,b:2,c:0,a --map-by seq -n 6 p":            "a=0,3-4 b=1-2,5",
		"-H a,b,a --map-by seq -N 2 p":                  "a=0-1,4-5 b=2-3",
		"-H localhost,a,127.0.0.1 --map-by seq p":       "here=0,2 a=1",
		"-H a:0 --map-by seq -n 1 p":                    "no host has a slot",
		"-f " + file + " --map-by seq -n 4 p":           "a=0-1,3 c=2",
		"-f " + file + " --map-by seq -n 5 p":           "the hosts take at most 4 ranks, not 5",
		"-H a:0 p":                                      "no host has a slot",
		"-H a:65536,b p":                                "the hosts have 65537 slots, and a job at most 65536 ranks: give -n",
		"-H localhost,a,127.0.0.1,[::1]:2 p":            "here=0-3 a=4",
		"-H u@localhost p":                              "localhost=0",
		"-H a --rsh /bin/jump p":                        "jump:a=0",
		"-f " + file + " p":                             "a=0-1 c=2",
		"-machinefile " + file + " -n 4 p":              "a=0-2 c=3",
		"--hostfile " + file + " -n 5 p":                "the hosts take at most 4 ranks, not 5",
		"-f " + file + " -N 2 p":                        "host c takes at most 1 ranks, not 2",
		"-H a:2,b:2 -n 1 p : -n 3 q":                    "a=0-1 b=2-3",
		"-H a,b -n 1 p : -H c,a -n 2 q : -n 1 r":        "a=0,2 c=1 b=3",
		"-n 1 p : -host a -n 2 q":                       "here=0 a=1-2",
		"-H u@a -n 1 p : -H v@a -n 1 q":                 "host a is listed with users u and v",
		"-n 65536 p : -n 1 q":                           "a job has at most 65536 ranks, not 65537",
		"-H " + must(os.Hostname()) + ":2,localhost p ": "here=0-2",
	})
}

func TestPlacementInAnAllocation(t *testing.T) {
	t.Setenv("SLURM_JOB_ID", "7")
	t.Setenv("SLURM_JOB_NODELIST", "n[1-3]")
	t.Setenv("SLURM_TASKS_PER_NODE", "2(x2),1")
	t.Setenv("SLURM_JOB_CPUS_PER_NODE", "4(x3)")
	t.Setenv("SLURM_STEP_NUM_TASKS", "")
	checkPlacements(t, map[string]string{
		"p":                "srun:n1=0-1 srun:n2=2-3 srun:n3=4",
		"-N 1 p":           "srun:n1=0 srun:n2=1 srun:n3=2",
		"-n 2 --rsh jmp p": "jmp:n1=0-1",
		"-H n3,other p":    "srun:n3=0 other=1",
		"-H localhost:2 p": "here=0-1",
	})
	t.Setenv("SLURM_TASKS_PER_NODE", "1")
	if got := placement("p"); !strings.Contains(got, "not those of 3 nodes") {
		t.Errorf("got %q", got)
	}
	t.Setenv("SLURM_STEP_NUM_TASKS", "1") // as in the shell of srun --pty
	checkPlacements(t, map[string]string{"-n 5 p": "srun:n1=0-3 srun:n2=4"})
	t.Setenv("GOMPI_RANK", "0")
	checkPlacements(t, map[string]string{"-n 5 p": "here=0-4"})
	t.Setenv("GOMPI_RANK", "")
	t.Setenv("SLURM_STEP_NUM_TASKS", "3")
	checkPlacements(t, map[string]string{"-n 5 p": "here=0-4"})
}

func TestCommandsThatReachHosts(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "hosts")
	check(os.WriteFile(file, []byte("u@a port=2222"), 0o600))
	for rsh, want := range map[string][]string{
		"--stage":                        {"ssh", "-T", "-x", "-o", "BatchMode=yes", "-o", "ConnectTimeout=30"},
		`--rsh= j  -o "A=b 'c'" '' $Hà*`: {"j", "-o", "A=b 'c'", "", "$Hà*"},
	} {
		got := must(planned(rsh, "-f", file, "p")).Hosts[0].Command
		want = append(want, "-l", "u", "-p", "2222", "a")
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", rsh, got, want)
		}
	}
}

func TestDryRun(t *testing.T) {
	t.Parallel()
	got := gompirun(t, "--dry-run", "--rsh", "/no/such/rsh", "-H", "a:3,b:2", "--map-by", "node", "-n", "1", "p", "x y", "", "\t", ":", "-n", "4", "q")
	want := fmt.Sprintln(`HOST  VIA  RANKS  PROGRAM
a     rsh  0      p "x y" "" "\t"
a     rsh  2,4    q
b     rsh  1,3    q`)
	if got.ends(0).says("").stdout.String() != want {
		t.Errorf("got\n%swant\n%s", &got.stdout, want)
	}
}
