package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestFirstFailureGivesTheStatus(t *testing.T) {
	t.Parallel()
	const others = `[ $GOMPI_RANK = 1 ] || exec sleep 100; `
	script(t, 3, others+"exit 42").ends(42).says("rank 1 on HOST exited with status 42")
	script(t, 3, others+"kill -9 $$").ends(128 + 9).says("rank 1 on HOST was killed by signal 9 (SIGKILL)")
}

func TestStatusIsNeverLost(t *testing.T) {
	for range scaled(200, 20) {
		script(t, 2, "exit 3").ends(3)
	}
}

func TestAbort(t *testing.T) {
	t.Parallel()
	role(t, 2, "abort", "7").ends(7).says("rank 1 on HOST called Abort(7)")
	role(t, 2, "abort", "256").ends(1).says("rank 1 on HOST called Abort(256)")
}

func TestTheCauseIsNamedNotItsConsequence(t *testing.T) {
	t.Parallel()
	role(t, 2, "lose-peer", "killed").ends(128 + 9).says("rank 1 on HOST was killed by signal 9 (SIGKILL)")
	role(t, 2, "lose-peer", "quits").ends(5).says("rank 1 on HOST exited with status 0 while rank 0 still needed it")
}

func TestARankLeavesBeforeInit(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"before", "after"} {
		role(t, 2, "leave", when, filepath.Join(t.TempDir(), "note")).ends(1).prints("true").
			says("rank 1 on HOST exited with status 0 without calling Init, while rank 0 needed it in Init")
	}
}

// Meanwhile the supervisor's threads come and go, and no rank may die of that.
func TestRanksMayOutliveASuccessfulOne(t *testing.T) {
	t.Parallel()
	j := script(t, 24, `[ $GOMPI_RANK = 0 ] || { yes | head -n 20000; sleep 2.5; }`).ends(0).says("")
	if got, want := j.stdout.Len(), 23*20000*len("y\n"); got != want {
		t.Errorf("got %d bytes, want %d", got, want)
	}
}

func TestSurvivorsAreEndedInSteps(t *testing.T) {
	t.Parallel()
	j := script(t, 3, `case $GOMPI_RANK in
		0) echo $$; read go; exit 6;;
		1) exec "$0" role signals;;
		2) read cue <&3; echo unprompted; exit 9;;
	esac`)
	j.Args = append(j.Args, self)
	cue, giveCue, err := os.Pipe()
	check(err)
	defer cue.Close()
	j.ExtraFiles = []*os.File{cue}
	input := must(j.StdinPipe())
	pids := j.start().readPIDs(2)
	input.Close()
	eventually(t, "rank 0 is gone", func() bool { return slices.ContainsFunc(pids, gone) })
	giveCue.Close()
	j.ends(6).prints("unprompted", "got 15").says("rank 0 on HOST exited with status 6")
	expectGone(t, pids)
}

func TestLeftoverProcessesEnd(t *testing.T) {
	t.Parallel()
	j := script(t, 2, `trap '' TERM; sleep 100 & echo $!; (sleep 0.1; echo late >&2) &`).start()
	pids := j.readPIDs(2)
	if got := j.ends(0).stderr.String(); got != "late\nlate\n" {
		t.Errorf("standard error is %q", got)
	}
	expectGone(t, pids)
}
