package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A batchJob is a script that a scheduler runs. In the script, $RUN is gompirun and $RANK the ranks'
// program.
type batchJob struct {
	t              *testing.T
	script, output string
}

func newBatchJob(t *testing.T, text string) *batchJob {
	dir := t.TempDir()
	j := &batchJob{t, filepath.Join(dir, "job"), filepath.Join(dir, "output")}
	must(0, os.WriteFile(j.script, fmt.Appendf(nil, "#!/bin/sh\nRUN='%s' RANK='%s'\n%s\n", gompirun, self, text), 0o700))
	return j
}

// await returns the job's output once the given text is in it as many times.
func (j *batchJob) await(times int, text string) string {
	j.t.Helper()
	for end := time.Now().Add(timeout); ; time.Sleep(20 * time.Millisecond) {
		output, _ := os.ReadFile(j.output)
		if strings.Count(string(output), text) >= times {
			return string(output)
		}
		if time.Now().After(end) {
			j.t.Fatalf("want %q %d times, got:\n%s", text, times, output)
		}
	}
}

func (j *batchJob) sbatch(options string) *run {
	return start(j.t, slices.Concat([]string{"sbatch", "--parsable", "--output", j.output}, strings.Fields(options), []string{j.script})...)
}

func (j *batchJob) qsub(options string) *run {
	start(j.t, os.Getenv("LAB"), "gridengine").ends(0)
	return start(j.t, slices.Concat([]string{"qsub", "-terse", "-j", "y", "-o", j.output}, strings.Fields(options), []string{j.script})...)
}

func expectLines(t *testing.T, output string, want ...string) {
	t.Helper()
	got := strings.Split(strings.TrimSpace(output), "\n")
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("got %q, want %q in any order", got, want)
	}
}

// saver is a rank that reports notices, and needs longer than the default grace after SIGTERM.
const saver = `sh -c 'trap "echo warned" USR2; trap "trap \"\" TERM; sleep 4; echo saved; exit" TERM; echo ready; while :; do sleep 1 & wait; done'`

func TestEachAgentHasItsNodesGPUs(t *testing.T) {
	inLab(t)
	// The job's own record of its GPUs has a line for each group of nodes.
	const script = `scontrol --details show job $SLURM_JOB_ID | sed -n 's/^ *Nodes=\([^ ]*\) .*GRES=gpu:\([0-9]*\).*/\1 \2/p' |
		while read -r nodes gpus; do scontrol show hostnames $nodes | sed "s/.*/granted & $gpus/"; done
		$RUN -N 1 sh -c 'echo seen $(hostname) $(echo $CUDA_VISIBLE_DEVICES | tr , " " | wc -w)'
		echo ended $?`
	for _, options := range []string{
		"--ntasks-per-node=4 --gpus-per-task=1", "-n 7 --gpus-per-task=1", "--gpus=12", "--gpus=7", "--gpus=6 --ntasks-per-gpu=1",
		"--gpus-per-node=2 --gpu-bind=single:1 --cpus-per-gpu=2", "--gres=gpu:3", "--gpus-per-socket=1 --sockets-per-node=2",
	} {
		j := newBatchJob(t, script)
		j.sbatch("-N 3 " + options).ends(0)
		want := []string{"ended 0"}
		output := j.await(1, "ended")
		for line := range strings.Lines(output) {
			if grant, ok := strings.CutPrefix(strings.TrimSpace(line), "granted "); ok {
				want = append(want, "granted "+grant, "seen "+grant)
			}
		}
		if len(want) != 1+2*3 {
			t.Fatalf("%s: want GPUs on three nodes, got:\n%s", options, output)
		}
		expectLines(t, output, want...)
	}
}

func TestAnAgentOutsideTheBatchScriptHasItsNodesGPUs(t *testing.T) {
	inLab(t)
	for _, step := range []string{"", "srun --quiet -N 1 -n 1 --ntasks-per-node=1 -w lsh"} {
		args := slices.Concat(strings.Fields("salloc --quiet -N 3 --ntasks-per-node=2 --gpus-per-task=1 "+step),
			[]string{gompirun, "-N", "1", "sh", "-c", "echo $(hostname) $CUDA_VISIBLE_DEVICES"})
		expectLines(t, start(t, args...).ends(0), "lsh 0,1", "ls1 0,1", "ls2 0,1")
	}
}

// LSF sends its signals to every process of a job, which includes ssh.
func TestSSHSurvivesSignalsToEveryProcess(t *testing.T) {
	inLab(t)
	r := start(t, "sh", "-c", `exec "$0" -H ls1 --grace 20s `+saver, gompirun).await(1)
	ssh := find(t, "ssh", "ls1")
	for _, sig := range []syscall.Signal{syscall.SIGUSR2, syscall.SIGTERM} {
		must(0, syscall.Kill(ssh, sig))
		must(0, r.Process.Signal(sig))
		if sig == syscall.SIGUSR2 {
			r.await(1)
		}
	}
	expectLines(t, r.ends(128+15), "saved")
}

// Without --batch, scancel signals the steps and not the script, as sbatch --signal does.
func TestSlurmsSignalsReachAllRanks(t *testing.T) {
	inLab(t)
	j := newBatchJob(t, "exec $RUN --grace 20s "+saver)
	id := strings.TrimSpace(j.sbatch("-N 3 -n 3").ends(0))
	j.await(3, "ready")
	start(t, "scancel", "--signal=USR2", id).ends(0)
	j.await(3, "warned")
	start(t, "scancel", "--batch", "--signal=TERM", id).ends(0)
	j.await(3, "saved")
}

func TestGridEngine(t *testing.T) {
	inLab(t)
	t.Run("qrsh", func(t *testing.T) {
		inLab(t)
		j := newBatchJob(t, `exec $RUN -n 7 --map-by node "$RANK" rank once`)
		j.qsub("-sync y -pe tight 10").ends(0)
		checkResults(t, j.await(ranks, "\n"))

		// Grid Engine marks the processes that it accounts for with a group from its range.
		j = newBatchJob(t, `exec $RUN --stage sh -c 'echo $(hostname) $(id -G | grep -c "65[45]..")'`)
		j.qsub("-sync y -pe tight 10").ends(0)
		expectLines(t, j.await(10, "\n"), slices.Concat(slices.Repeat([]string{"lsh 1", "ls1 1", "ls2 1"}, 3), []string{"ls1 1"})...)
	})
	t.Run("without control_slaves", func(t *testing.T) {
		inLab(t)
		j := newBatchJob(t, `exec $RUN -n 7 --map-by node "$RANK" rank once`)
		j.qsub("-sync y -pe loose 10").ends(0)
		warning, results, _ := strings.Cut(j.await(ranks+1, "\n"), "\n")
		if !strings.Contains(warning, "using ssh") || !strings.Contains(warning, "didn't accept task") {
			t.Errorf("the first line is %q", warning)
		}
		checkResults(t, results)
	})
	t.Run("qdel with -notify", func(t *testing.T) {
		inLab(t)
		j := newBatchJob(t, "exec $RUN -N 1 --stage "+saver)
		id := strings.TrimSpace(j.qsub("-notify -pe tight 10").ends(0))
		j.await(3, "ready")
		start(t, "qdel", id).ends(0)
		j.await(3, "warned")
		awaitNoSurvivors(t)
		expectLines(t, j.await(3, "warned"), slices.Repeat([]string{"ready", "warned"}, 3)...)
	})
}

// standIn writes a program, and returns a PATH that leads to it.
func standIn(t *testing.T, name, text string) string {
	dir := t.TempDir()
	must(0, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+text+"\n"), 0o700))
	return "PATH=" + dir + ":" + os.Getenv("PATH")
}

// The stand-in does what OpenPBS's source does: the task has a session of its own, the job's variables,
// no input, and an output that does not lead back to pbs_tmrsh.
func TestPBSWithAStandIn(t *testing.T) {
	inLab(t)
	nodes := filepath.Join(t.TempDir(), "7.lsh")
	must(0, os.WriteFile(nodes, []byte("lsh.lab\nls1.lab\nls1.lab\nls1.lab\nls1.lab\nls2.lab\nls2.lab\n"), 0o600))
	pbs := []string{
		"env", "PBS_JOBID=7.lsh", "PBS_NODEFILE=" + nodes, "PBS_JOBCOOKIE=0123456789ABCDEF0123456789ABCDEF", "GOMPI_PORTS=50000-50019",
		standIn(t, "pbs_tmrsh", `host=${1%.lab}; shift
			"$LAB" on $host setsid --fork --wait env -i PATH=/usr/bin:/bin PBS_JOBID=$PBS_JOBID PBS_JOBCOOKIE=$PBS_JOBCOOKIE "$@" </dev/null >/dev/null 2>&1`),
	}
	checkResults(t, start(t, append(pbs, gompirun, self, "rank", "once")...).ends(0))

	// PBS accounts for the session that it has started, whose leader is the gompirun that dials back.
	const showLeader = `tr '\0' '\n' </proc/$(cut -d ' ' -f 6 /proc/$$/stat)/cmdline | sed -n 2p`
	expectLines(t, start(t, append(pbs, gompirun, "-H", "ls1", "sh", "-c", showLeader)...).ends(0), "--internal-dial-back")

	r := start(t, append(pbs, gompirun, self, "rank", "forever")...).await(ranks)
	must(0, r.Process.Kill())
	_ = r.Wait()
	awaitNoSurvivors(t)
}

// The variables and the hostfile are those of Kubeflow's MPI operator, and ssh is real. The workers get
// their names only after gompirun has failed to resolve them.
func TestKubeflowsVariables(t *testing.T) {
	inLab(t)
	hostfile := filepath.Join(t.TempDir(), "hostfile")
	must(0, os.WriteFile(hostfile, []byte("lsh.job.lab.svc slots=1\nw0.job.lab.svc slots=4\nw1.job.lab.svc slots=2\n"), 0o600))
	r := start(t, "env", "K_MPI_JOB_ROLE=launcher", "OMPI_MCA_orte_default_hostfile="+hostfile, "OMPI_MCA_plm_rsh_args=-o HostKeyAlias=ls1",
		"sh", "-c", `exec "$@" 2>&1`, "sh", gompirun, self, "rank", "once")
	if line := must(r.stdout.ReadString('\n')); !strings.Contains(line, "Could not resolve hostname") {
		t.Errorf("the first line is %q", line)
	}
	names := must(os.OpenFile(filepath.Join(os.Getenv("LAB_DIR"), "hosts"), os.O_APPEND|os.O_WRONLY, 0))
	defer names.Close()
	must(names.WriteString("10.77.0.2 w0.job.lab.svc\n10.77.0.3 w1.job.lab.svc\n"))
	checkResults(t, r.ends(0))
}

func TestMapBySeqMatchesHydra(t *testing.T) {
	inLab(t)
	file := filepath.Join(t.TempDir(), "machines")
	must(0, os.WriteFile(file, []byte("lsh\nls1\nlsh:2\nls2\nls1\n"), 0o600))
	for _, options := range []string{"-n 9", "-ppn 2 -n 9"} {
		args := slices.Concat([]string{"-l", "-f", file}, strings.Fields(options), []string{"hostname"})
		want := start(t, append([]string{"mpiexec.hydra"}, args...)...).ends(0)
		got := start(t, append([]string{gompirun, "--map-by", "seq"}, args...)...).ends(0)
		expectLines(t, got, strings.Split(strings.TrimSpace(want), "\n")...)
	}
}
