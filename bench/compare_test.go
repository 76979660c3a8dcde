package bench

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func script(t *testing.T, body string) string {
	path := filepath.Join(t.TempDir(), "script")
	check(os.WriteFile(path, []byte("#!/bin/sh\n"+body), 0o700))
	return path
}

// fakeMPI returns the flags that name an MPI whose compiler wrapper builds nothing and whose launcher is a script.
func fakeMPI(t *testing.T, launcher string) string {
	return "-mpicc true -mpiexec " + script(t, launcher)
}

// The peer is a fake, but gompi's side is real, so this test holds compare's command lines against gompibench's flags.
func TestCompareDrivesGompibench(t *testing.T) {
	needNeighbours(t)
	peer := fakeMPI(t, `for size in 1364 4096; do echo '{"bytes":'$size',"us":1}'; done`)
	output := succeed(t, "compare -rounds 1 -batch 1us -sizes 4K -format json "+peer+
		" shm,3,produce,shared,bcast,alltoall,sendrecv tcp,inplace,reduce local,float32,sum,max startup,2")
	type line struct {
		Operation, Form string
		Ratio           float64
		Beside          struct{ Form string }
	}
	var got []string
	for _, l := range linesOf[line](t, output, `"peers_us"`) {
		got = append(got, strings.TrimSpace(l.Operation+" "+l.Form+" "+l.Beside.Form))
	}
	want := "bcast run blocking, alltoall, sendrecv, reduce run blocking, float32 sum, float32 max, startup"
	if strings.Join(got, ", ") != want {
		t.Errorf("got the cells %q, want %s", got, want)
	}
}

func TestHaloTakesTheFlagsThatCompareGives(t *testing.T) {
	for _, flags := range []string{"-form blocking -periodic=false -produce=true -axis 0", "-form start -periodic=true -produce=false -axis 2 -device emu"} {
		rows := linesOf[haloRow](t, succeed(t, "halo -bind-to none -side 4 -batch 1us -format json "+flags), "")
		if len(rows) != 1 || rows[0].Bytes != 512 || rows[0].Micros <= 0 {
			t.Errorf("%s: got %+v", flags, rows)
		}
	}
}

func TestSendrecvInARingOnAStream(t *testing.T) {
	rows := linesOf[messageRow](t, succeed(t, "sendrecv -n 3 -goroutines -form enqueue -device emu -memory device -produce -sizes 1K -batch 1us -format json"), "")
	if len(rows) != 1 || rows[0].Ranks != 3 || rows[0].Form != enqueueForm {
		t.Errorf("got %+v", rows)
	}
}

func TestAnInterruptEndsThePeer(t *testing.T) {
	// The peer and its child hold the pipe open, so it reaches its end only when both have ended.
	pipe := filepath.Join(t.TempDir(), "pipe")
	check(syscall.Mkfifo(pipe, 0o600))
	peer := fakeMPI(t, `exec >"$PIPE" 2>&1; (trap '' TERM; echo started; exec sleep 3600) & wait`)
	ours := script(t, `echo '{"us":1}'`)
	cmd := exec.CommandContext(t.Context(), must(os.Executable()), strings.Fields("compare -gompibench "+ours+" "+peer+" startup,2")...)
	cmd.Env = append(os.Environ(), "PIPE="+pipe)
	check(cmd.Start())
	in := must(os.Open(pipe))
	defer in.Close()
	lines := bufio.NewReader(in)
	must(lines.ReadString('\n'))
	check(cmd.Process.Signal(os.Interrupt))
	must(io.ReadAll(lines))
	err := cmd.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != statusInterrupted {
		t.Errorf("got %v, want status %d", err, statusInterrupted)
	}
}
