package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// standIns are the schedulers' remote shells and ssh, for hosts that are all this one. VIA says which
// has started a rank.
var standIns = map[string]string{
	// As with PBS's task manager, the arguments are run without a shell, with no input, with the job's
	// output, and with the job's variables and not the caller's.
	"pbs_tmrsh": `[ "$PBS_JOBCOOKIE" ] || { echo "pbs_tmrsh: tm_init: TM_EBADENVIRONMENT" >&2; exit 255; }
		host=$1; shift; cd /
		[ $host = impostor ] && PBS_JOBCOOKIE=that-of-another-job
		env -i PATH=/usr/bin:/bin GORACE="$GORACE" PBS_JOBID=$PBS_JOBID PBS_JOBCOOKIE=$PBS_JOBCOOKIE AT=$host VIA=tm "$@" </dev/null >>"$JOB_OUTPUT" 2>&1`,
	"blaunch": `exec "$RSH" "$1" env VIA=blaunch "$2"`,
	"qrsh": `[ "$PE" = tight ] || { echo "error: execution daemon on host $2 didn't accept task" >&2; exit 1; }
		[ "$1" = -inherit ] && exec "$RSH" "$2" env VIA=qrsh "$3"`,
	"ssh": `while [ $# -gt 2 ]; do shift; done
		case $1 in
		late*) mkdir "$JOB_OUTPUT.$1" 2>/dev/null && { echo "ssh: Could not resolve hostname $1: Name or service not known" >&2; exit 255; };;
		locked) echo "locked: Permission denied (publickey)." >&2; exit 255;;
		esac
		exec "$RSH" "$1" env VIA=ssh "$2"`,
}

var standInDir string

func prepareSchedulers(dir string) {
	standInDir = filepath.Join(dir, "schedulers")
	check(os.Mkdir(standInDir, 0o700))
	for name, text := range standIns {
		check(os.WriteFile(filepath.Join(standInDir, name), []byte("#!/bin/sh\n"+text+"\n"), 0o700))
	}
	// The tests may themselves run in an allocation.
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		prefix, _, _ := strings.Cut(name, "_")
		if slices.Contains(strings.Fields("SLURM PBS LSB LSF PE SGE OMPI PRTE PMI PMIX PALS ALPS FLUX JSM I HYDRA K KUBERNETES"), prefix) {
			check(os.Unsetenv(name))
		}
	}
}

// in gives a job the stand-ins and the given variables.
func (j *job) in(variables ...string) *job {
	j.Env = slices.Concat(os.Environ(), []string{
		"PATH=" + standInDir + ":/usr/bin:/bin", "RSH=" + rsh, "JOB_OUTPUT=" + filepath.Join(j.t.TempDir(), "output"), "GOMPI_INTERFACES=127.0.0.1",
	}, variables)
	return j
}

func pbsJob(t *testing.T, nodes string) []string {
	return []string{"PBS_JOBID=7.head", "PBS_NODEFILE=" + writeFile(t, "7.head", nodes, 0o600), "PBS_JOBCOOKIE=0123456789ABCDEF0123456789ABCDEF"}
}

func showWay(t *testing.T) *job {
	return gompirun(t, "sh", "-c", "echo $GOMPI_RANK $LOCAL_RANK $AT $VIA")
}

func TestJobsInAllocations(t *testing.T) {
	t.Parallel()
	perSlot := writeFile(t, "hosts", "a\na\nb\n", 0o600)
	queues := writeFile(t, "pe_hostfile", "a 1 q@a UNDEFINED\nb 1 q@b UNDEFINED\na 1 r@a UNDEFINED\n", 0o600)
	for _, c := range []struct {
		via       string
		variables []string
	}{
		{"tm", pbsJob(t, "a\na\nb\n")},
		{"blaunch", []string{"LSB_MCPU_HOSTS=a 2 b 1 "}},
		{"qrsh", []string{"PE_HOSTFILE=" + queues, "PE=tight"}},
		{"ssh", []string{"OMPI_MCA_orte_default_hostfile=" + perSlot}},
	} {
		showWay(t).in(c.variables...).ends(0).says("").prints("0 0 a "+c.via, "1 1 a "+c.via, "2 0 b "+c.via)
	}
}

func TestHostsThatDialBack(t *testing.T) {
	t.Parallel()
	pbs := pbsJob(t, "localhost\na\nb\n")
	gompirun(t, self, "role", "gather").in(pbs...).ends(0).says("").prints("met", "met", "met")
	gompirun(t, "--stage", "sh", "-c", `[ "$AT" != b ] || exit 42`).in(pbs...).ends(42).says("rank 2 on b exited with status 42")

	j := gompirun(t, "-H", "a", "cat").in(pbs...)
	text := strings.Repeat("\x00\xff\n", 300_000)
	j.Stdin = strings.NewReader(text)
	if got := j.ends(0).stdout.String(); got != text {
		t.Errorf("%d bytes went in, and %d different ones came out", len(text), len(got))
	}

	j = gompirun(t, self, "role", "signals").in(pbs...).start()
	pids := j.readPIDs(3)
	check(j.Process.Signal(syscall.SIGKILL))
	j.ends(-1)
	eventually(t, "the ranks have gone", func() bool { return !slices.ContainsFunc(pids, func(pid int) bool { return !gone(pid) }) })
}

func TestSSHReplacesASchedulerThatRefuses(t *testing.T) {
	t.Parallel()
	loose := "PE_HOSTFILE=" + writeFile(t, "pe_hostfile", "a 1 q@a UNDEFINED\nb 1 q@b UNDEFINED\n", 0o600)
	showWay(t).in(loose).ends(0).prints("0 0 a ssh", "1 0 b ssh").mentions("using ssh", "qrsh exited with status 1", "didn't accept task")
	showWay(t).in(append(pbsJob(t, "a\n"), "PBS_JOBCOOKIE=")...).ends(0).prints("0 0 a ssh").mentions("using ssh", "tm_init")
	showWay(t).in(pbsJob(t, "a\nimpostor\n")...).ends(0).prints("0 0 a tm", "1 0 impostor ssh").mentions("on impostor: using ssh")

	got := showWay(t).in(append(pbsJob(t, "locked\n"), "PBS_JOBCOOKIE=")...).ends(1).prints().stderr.String()
	if !strings.Contains(got, "tm_init") || !strings.Contains(got, "cannot start on host locked: ssh exited with status 255") {
		t.Errorf("standard error is %q, want both failures", got)
	}
}

func TestPodsThatAreNotUpYet(t *testing.T) {
	t.Parallel()
	hosts := func(text string) string { return "HYDRA_HOST_FILE=" + writeFile(t, "hostfile", text, 0o600) }
	const pod = "K_MPI_JOB_ROLE=launcher"
	showWay(t).in(pod, hosts("late0\nlate1\n")).ends(0).prints("0 0 late0 ssh", "1 0 late1 ssh").mentions("waiting up to 5m0s", "Could not resolve")
	showWay(t).in(pod, hosts("late0\n"), "GOMPI_INIT_TIMEOUT=1s").ends(1).prints().mentions("cannot start on host late0")
	showWay(t).in(pod, hosts("locked\n")).ends(1).prints().mentions("cannot start on host locked", "Permission denied")
	showWay(t).in(hosts("late0\n")).ends(1).prints().mentions("cannot start on host late0", "Could not resolve")
}

func TestPlacementByEachScheduler(t *testing.T) {
	here, _, _ := strings.Cut(must(os.Hostname()), ".")
	file := func(text string) string { return writeFile(t, "hosts", text, 0o600) }
	ab, pbs, lsf := file("a\na\nb\n"), pbsJob(t, "a.x\na.x\nb.x\n"), "LSB_MCPU_HOSTS=a 2 b 1"
	torque := filepath.Dir(writeFile(t, "pbsdsh", "", 0o700))
	slurm := []string{"SLURM_JOB_ID=1", "SLURM_JOB_NODELIST=c", "SLURM_TASKS_PER_NODE=2"}
	pbsExec := t.TempDir()
	check(os.Symlink(standInDir, filepath.Join(pbsExec, "bin")))
	with := func(variables []string, more ...string) []string { return slices.Concat(variables, more) }
	for _, c := range []struct {
		variables     []string
		args          string
		want, warning string
	}{
		{pbs, "p", "pbs_tmrsh:a.x=0-1 pbs_tmrsh:b.x=2", ""},
		{pbs, "-H b,b.y,c,u@a.x p", "pbs_tmrsh:b=0 b.y=1 c=2 a.x=3", ""},
		{pbs, "--rsh jump -N 1 p", "jump:a.x=0 jump:b.x=1", ""},
		{pbs, "-launcher ssh p", "a.x=0-1 b.x=2", ""},
		{pbs, "-mca plm rsh p", "a.x=0-1 b.x=2", ""},
		{pbs, "-mca plm_rsh_agent ssh p", "pbs_tmrsh:a.x=0-1 pbs_tmrsh:b.x=2", ""},
		{with(pbs, "PATH="+torque), "p", "pbsdsh:a.x=0-1 pbsdsh:b.x=2", ""},
		{with(pbs, "PATH=", "PBS_CONF_FILE="+file("PBS_EXEC="+pbsExec+"\n")), "-n 1 p", "pbs_tmrsh:a.x=0", ""},
		{with(pbs, "PATH="), "p", "a.x=0-1 b.x=2", "pbs_tmrsh is not in PATH: using ssh"},
		{with(pbs, "PBS_NODEFILE="+ab), "p", "a=0-1 b=2", "PBS_NODEFILE is not the file that PBS wrote"},
		{with(pbs, "PBS_JOBCOOKIE=2C7D2F5B"), "p", "a.x=0-1 b.x=2", "PBS_JOBCOOKIE is too short to be a key: using ssh"},
		{[]string{"LSB_DJOB_HOSTFILE=" + ab}, "p", "blaunch:a=0-1 blaunch:b=2", ""},
		{[]string{"LSB_HOSTS=a b a"}, "--map-by seq p", "blaunch:a=0,2 blaunch:b=1", ""},
		{[]string{lsf, "PATH=", "LSF_BINDIR=" + standInDir}, "p", "blaunch:a=0-1 blaunch:b=2", ""},
		{[]string{"PE_HOSTFILE=" + file("a 40 q@a UNDEFINED\n")}, "p", "qrsh:a=0-39", ""},
		{[]string{"PRTE_MCA_prte_default_hostfile=" + file("a slots=2\nb\n"), "PRTE_MCA_prte_set_default_slots=3"}, "p", "a=0-1 b=2-4", ""},
		{[]string{"I_MPI_HYDRA_HOST_FILE=" + file("a\nb\n"), "I_MPI_PERHOST=2"}, "p", "a=0-1 b=2-3", ""},
		{[]string{"I_MPI_HYDRA_HOST_FILE=" + ab, "I_MPI_PERHOST=allcores"}, "p", "a=0-1 b=2", `I_MPI_PERHOST is "allcores"`},
		{[]string{"OMPI_MCA_orte_default_hostfile=none"}, "-n 2 p", "here=0-1", ""},

		// This host, under a longer name.
		{[]string{"LSB_MCPU_HOSTS=" + must(os.Hostname()) + " 2 b 1"}, "p", "here=0-1 blaunch:b=2", ""},
		{[]string{"LSB_MCPU_HOSTS=" + here + " 2"}, "-n 3 p", "here=0-2", ""},
		{[]string{"HYDRA_HOST_FILE=" + file(here+".x.test\n"+here+".y.test\n")}, "p", here + ".x.test=0 " + here + ".y.test=1", ""},

		// Several at once.
		{with(pbs, "HYDRA_HOST_FILE="+ab), "-n 1 p", "pbs_tmrsh:a.x=0", ""},
		{with(pbs, "LSB_MCPU_HOSTS=c 1"), "-n 1 p", "pbs_tmrsh:a.x=0", "using the hosts in PBS_NODEFILE, and not those in LSB_MCPU_HOSTS"},
		{with(pbs, slurm...), "p", "srun:c=0-1", "not those in PBS_NODEFILE"},

		// A task of another launcher.
		{[]string{lsf, "GOMPI_RANK=0"}, "-n 2 p", "here=0-1", ""},
		{[]string{lsf, "LSF_PM_TASKID=2"}, "-n 2 p", "here=0-1", "staying on this host, since LSF_PM_TASKID says"},
		{[]string{lsf, "LSF_PM_TASKID=2"}, "-H localhost -n 2 p", "here=0-1", ""},
		{[]string{lsf, "PMI_RANK=0"}, "-n 2 p", "here=0-1", "unset it to use the hosts in LSB_MCPU_HOSTS"},
		{[]string{"PMI_RANK=0"}, "-n 2 p", "here=0-1", ""},
		{[]string{lsf, "PMI_ID=0", "MPIRUN_NPROCS=2"}, "-n 2 p", "here=0-1", ""},
		{[]string{lsf, "JSM_NAMESPACE_RANK=0", "JSM_NAMESPACE_SIZE=2", "PMIX_RANK=0"}, "-n 2 p", "here=0-1", ""},
		{[]string{lsf, "JSM_NAMESPACE_RANK=0", "JSM_NAMESPACE_SIZE=1", "PMIX_RANK=0"}, "-n 2 p", "blaunch:a=0-1", ""},
		{[]string{lsf, "PALS_RANKID=0"}, "-n 2 p", "here=0-1", "since PALS_RANKID says"},
		{[]string{lsf, "PALS_RANKID=0", "PMI_SIZE=2"}, "-n 2 p", "here=0-1", ""},
		{with(pbs, "PBS_TASKNUM=1"), "-n 2 p", "pbs_tmrsh:a.x=0-1", ""},
		{with(pbs, "PBS_TASKNUM=0000000A"), "-n 2 p", "here=0-1", "since PBS_TASKNUM says"},
		{with(slurm, "SLURM_STEP_NUM_TASKS=2"), "-n 2 p", "here=0-1", ""},
		{with(slurm, "SLURM_STEP_NUM_TASKS=2", "SLURM_PTY_PORT=9"), "-n 2 p", "here=0-1", "since SLURM_STEP_NUM_TASKS says"},
		{[]string{lsf, "PMI_RANK=0", "PMI_SIZE=2"}, "-n 2 p", "here=0-1", ""},
		{[]string{lsf, "PMIX_RANK=0"}, "-n 2 p", "here=0-1", "since PMIX_RANK says"},
		{[]string{lsf, "PMIX_RANK=0", "OMPI_COMM_WORLD_RANK=0", "OMPI_COMM_WORLD_SIZE=1"}, "-n 2 p", "blaunch:a=0-1", ""},
		{[]string{lsf, "WORLD_SIZE=3"}, "-n 2 p", "blaunch:a=0-1", ""},

		// A heterogeneous job, under sbatch and under salloc.
		{with(slurm, "SLURM_JOB_NODELIST_HET_GROUP_0=c", "SLURM_JOB_NODELIST_HET_GROUP_1=d"), "p", "srun:c=0-1", "not the other components"},
		{[]string{"SLURM_JOB_ID=1", "SLURM_JOB_NODELIST_HET_GROUP_0=c"}, "-n 2 p", "cannot use a heterogeneous job of salloc; give the hosts", ""},

		// An allocation that cannot be used.
		{[]string{"PBS_NODEFILE=/no/such/file"}, "-n 2 p", "reading the allocation in PBS_NODEFILE: open /no/such/file: no such file", ""},
		{[]string{"PE_HOSTFILE=" + file("")}, "-n 2 p", "the hostfile lists no hosts; give the hosts with --host", ""},
		{[]string{"HYDRA_HOST_FILE=/"}, "-n 2 p", "is a directory", ""},
		{[]string{"LSB_MCPU_HOSTS=a 2 b"}, "-n 2 p", `LSB_MCPU_HOSTS: "a 2 b" does not consist of hosts`, ""},
		{[]string{"PBS_NODEFILE=/no/such/file"}, "-H a p", "a=0", "no such file or directory; using ssh"},
		{[]string{"PBS_NODEFILE=/no/such/file"}, "-H localhost p", "here=0", ""},
	} {
		t.Run("", func(t *testing.T) {
			setVariables(t, c.variables...)
			_, warnings, err := must(parseOptions(strings.Fields(c.args))).plan()
			got := placement(c.args)
			if got != c.want && (err == nil || !strings.Contains(got, c.want)) {
				t.Errorf("%q %s: got %q, want %q", c.variables, c.args, got, c.want)
			}
			if c.warning == "" && len(warnings) > 0 || c.warning != "" && (len(warnings) != 1 || !strings.Contains(warnings[0], c.warning)) {
				t.Errorf("%q %s: the warnings are %q, want %q", c.variables, c.args, warnings, c.warning)
			}
		})
	}
}

func setVariables(t *testing.T, variables ...string) {
	t.Setenv("PATH", standInDir)
	t.Setenv("PBS_CONF_FILE", os.DevNull)
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

func TestThisHostWithADomain(t *testing.T) {
	if strings.Contains(must(os.Hostname()), ".") {
		t.Skip("this host's name has a domain of its own")
	}
	long := must(os.Hostname()) + ".x.test"
	checkPlacements(t, map[string]string{"-H " + long + " p": long + "=0"})
	setVariables(t, pbsJob(t, long+"\nb\n")...)
	checkPlacements(t, map[string]string{"p": "here=0 pbs_tmrsh:b=1", "-H b," + long + " p": "pbs_tmrsh:b=0 here=1"})
}

func TestCommandsInAllocations(t *testing.T) {
	const ssh = " -T -x -o BatchMode=yes -o ConnectTimeout=30 b"
	b, torque := writeFile(t, "hosts", "b\n", 0o600), writeFile(t, "pbsdsh", "", 0o700)
	for want, variables := range map[string][]string{
		standInDir + "/pbs_tmrsh b.x":        pbsJob(t, "a.x\nb.x\n"),
		torque + " -n 2 --":                  append(pbsJob(t, "a\na\nb\nb\n"), "PATH="+filepath.Dir(torque)),
		"ssh -o ConnectionAttempts=10" + ssh: {"OMPI_MCA_orte_default_hostfile=" + b, "OMPI_MCA_plm_rsh_args=-o ConnectionAttempts=10"},
		"ssh -p 2222" + ssh:                  {"PRTE_MCA_prte_default_hostfile=" + b, "PRTE_MCA_plm_ssh_args=-p 2222", "PRTE_MCA_plm_ssh_agent=ssh : rsh"},
		"ssh -J j:22" + ssh:                  {"OMPI_MCA_orte_default_hostfile=" + b, "OMPI_MCA_plm_rsh_agent=ssh -J j:22 : rsh"},
		"ssh -4" + ssh:                       {"I_MPI_HYDRA_HOST_FILE=" + b, "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS=-4"},
		"/bin/jump $x b":                     {"HYDRA_HOST_FILE=" + b, "HYDRA_LAUNCHER_EXEC=/bin/jump", "HYDRA_LAUNCH_EXTRA_ARGS=$x"},
	} {
		t.Run("", func(t *testing.T) {
			setVariables(t, variables...)
			if got := strings.Join(must(planned("-H", "b", "p")).Hosts[0].Command, " "); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

// Newer releases of Slurm than the lab's set some of these variables.
func TestSrunAsksForItsNodesGPUs(t *testing.T) {
	t.Parallel()
	dir := filepath.Dir(writeFile(t, "srun", "#!/bin/sh\nshift $(($# - 2))\necho $1 $(env | grep -E '^SLURM.*(GPU|RES)') >&2\nexit 1\n", 0o700))
	run := func(scontrol string) *job {
		return gompirun(t, "true").in("PATH="+dir+":"+filepath.Dir(writeFile(t, "scontrol", "#!/bin/sh\n"+scontrol, 0o700))+":/usr/bin:/bin",
			"SLURM_JOB_ID=1", "SLURM_JOB_NODELIST=a", "SLURM_TASKS_PER_NODE=1", "SLURM_JOB_GPUS=0,1",
			"SLURM_GPUS=16", "SLURM_GPUS_PER_TASK=1", "SLURM_GPUS_PER_SOCKET=1", "SLURM_TRES_BIND=gres/gpu:per_task:1",
			"SLURM_TRES_PER_TASK=gres/gpu=1", "SLURM_NTASKS_PER_TRES=1", "SLURM_GRES=gpu:1").ends(1)
	}
	run(`printf 'JobId=1 JobName=x\n  Nodes=a CPU_IDs=0 Mem=0 GRES=gpu:2(IDX:0-1)\n'`).
		says("cannot start on host a: srun exited with status 1: --gpus=2 SLURM_JOB_GPUS=0,1")
	if got := run("echo no controller >&2; exit 1").stderr.String(); !strings.Contains(got, "not known: scontrol: exit status 1: no controller") {
		t.Errorf("standard error is %q", got)
	}
}
