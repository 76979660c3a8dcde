package compare

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestARatioIsTheBestPeersMedianOverOurs(t *testing.T) {
	f := install(t, map[string]string{"gompi": `answer $(nth 1 2 8)`, "mpich": `answer $(nth 6 1 16)`, "impi": `answer $(nth 3 5 40)`})
	f.Rounds = 3
	r := linesOf[row](f.succeed("shm,allreduce"), "peers_us")[0]
	if r.Micros != 2 || r.Peer != "Intel MPI" || r.PeerMicros != 5 || r.Ratio != 2.5 || r.PeersMicros["MPICH"] != 6 || !slices.Equal(r.Ratios, []float64{3, 0.5, 2}) {
		t.Errorf("got %+v", r)
	}
}

func TestLibrariesAlternateByOperationOnTheHost(t *testing.T) {
	f := install(t, map[string]string{"gompi": "answer 1", "mpich": "answer 2"})
	f.Rounds, f.Sizes = 2, []int{1024}
	rows := linesOf[row](f.succeed("tcp,4,produce,allgather,sendrecv"), "peers_us")
	want := [][2]string{
		{"gompi allgather -n 4 -bind-to none -transport tcp -memory host -sizes 256 -batch 1µs -produce", ""}, {"mpich -n 4", "produce batch=1e-06 allgather 256"},
		{"gompi sendrecv", ""}, {"mpich", "sendrecv 1024"},
		{"mpich", "allgather 256"}, {"gompi allgather", ""},
		{"mpich", "sendrecv 1024"}, {"gompi sendrecv", ""},
	}
	got := f.launches("")
	if !slices.EqualFunc(got, want, func(line string, ends [2]string) bool {
		return strings.HasPrefix(line, ends[0]) && strings.HasSuffix(line, ends[1])
	}) {
		t.Errorf("ran\n%s", strings.Join(got, "\n"))
	}
	if len(rows) != 2 || rows[0].Bytes != 1024 {
		t.Errorf("got %+v, want the size of the larger buffer", rows)
	}
}

func TestSmallBroadcastsCountAsBoundPlans(t *testing.T) {
	f := install(t, map[string]string{"gompi": `case $* in *"-form run"*) answer 1;; *) answer 4;; esac`, "mpich": "answer 8"})
	f.Sizes = []int{16 << 10, 32 << 10}
	table, _, err := f.run(false, "shm,bcast,allreduce")
	want := `shm,bcast,allreduce (ranks: 2, rounds: 1)
		operation size gompi µs peer µs ratio range best peer
		allreduce 16 KiB 4.000 8.000 2.00 2.00-2.00 MPICH
		allreduce 32 KiB 4.000 8.000 2.00 2.00-2.00 MPICH
		allreduce geometric mean 2.00, least 2.00
		bcast 16 KiB 1.000 8.000 8.00 8.00-8.00 MPICH (as a bound plan; the plain call: 4.000 µs, 2.00)
		bcast 32 KiB 4.000 8.000 2.00 2.00-2.00 MPICH
		bcast geometric mean 4.00, least 2.00
		shm,bcast,allreduce, all operations: geometric mean 2.83, least 2.00`
	if err != nil || !slices.Equal(strings.Fields(table), strings.Fields(want)) {
		t.Errorf("got the error %v and the table\n%s", err, table)
	}
}

func TestAPeerThatTimesOutLosesThoseCellsOnce(t *testing.T) {

	f := install(t, map[string]string{
		"gompi": `printf '{"bytes":64,"us":1}\n{"bytes":128,"us":1}\n{"bytes":256,"us":1}\n'`,
		"impi":  `printf '{"bytes":64,"us":4}\n{"bytes":128,"us":4}\n{"bytes":256,"us":4}\n'`,
		"mpich": `echo '{"bytes":64,"us":2}'; case $* in *128*) sleep 3600;; esac`,
	})
	f.Rounds, f.Sizes, f.Timeout = 2, []int{64, 128, 256}, 300*time.Millisecond
	results := f.succeed("shm,allreduce")
	rows, failures := linesOf[row](results, "peers_us"), linesOf[failure](results, "failed")
	if rows[0].Ratio != 2 || rows[1].Ratio != 4 || rows[2].Ratio != 4 || failures[0].String() != "MPICH failed: no result within -timeout at 128 B" {
		t.Errorf("got\n%s", results)
	}
	if launches := f.launches("mpich"); len(launches) != 2 || !strings.HasSuffix(launches[1], "allreduce 64") {
		t.Errorf("ran %q", launches)
	}
}

func TestOnAGPUAPeerStartsAgainAfterTheOperationThatFails(t *testing.T) {
	f := install(t, map[string]string{
		"gompi": "answer 1",
		"ompi":  `before() { [ "$1" != bcast ] || { echo 'rank 1: wrong result' >&2; exit 1; }; }; answer 2`,
	})
	f.Rounds, f.Peers = 2, []string{"open mpi+ipc"}
	results, _, err := f.run(true, "cuda,reduce,bcast,sendrecv")
	var asked []string
	for _, line := range f.launches("ompi") {
		asked = append(asked, line[strings.LastIndex(line, "cuda "):])
	}
	if want := []string{"cuda reduce 64 bcast 64 sendrecv 64", "cuda bcast 64 sendrecv 64", "cuda sendrecv 64", "cuda reduce 64 sendrecv 64"}; !slices.Equal(asked, want) {
		t.Errorf("the peer was asked for %q, want %q", asked, want)
	}
	failures := linesOf[failure](results, "failed")
	if err == nil || len(linesOf[row](results, "peers_us")) != 2 || len(failures) != 1 || failures[0].String() != "Open MPI+IPC failed: wrong result at 64 B" {
		t.Errorf("got the error %v and\n%s", err, results)
	}
}

func TestStreamsAndGraphsRunAgainstNCCL(t *testing.T) {
	f := install(t, map[string]string{"gompi": "answer 1", "nccl": "answer 2", "cc": `cp "$DIR/nccl/bin/mpiexec" "$4"`})
	t.Setenv("CC", filepath.Join(f.Installed, "cc/bin/mpiexec"))
	results := f.succeed("stream,bcast,sendrecv", "graph,4,alltoall,sendrecv")
	var forms []string
	for _, r := range linesOf[row](results, "peers_us") {
		forms = append(forms, r.Operation+" "+r.Form)
	}
	leftOut := linesOf[failure](results, "left_out")
	if !slices.Equal(forms, []string{"bcast bound", "sendrecv enqueue", "alltoall graph"}) || len(leftOut) != 1 || !strings.Contains(leftOut[0].Reason, "cannot be captured") {
		t.Errorf("got\n%s", results)
	}
	want := []string{"nccl 2 batch=1e-06 bcast 64 sendrecv 64", "nccl 4 batch=1e-06 graph alltoall 16"}
	if got := f.launches("nccl"); !slices.Equal(got, want) || len(f.launches("cc")) != 1 {
		t.Errorf("ran %q, want one build and %q", f.launches(""), want)
	}
}

func TestAPeerCountsWithItsBestMethodForAHalo(t *testing.T) {
	f := install(t, map[string]string{
		"gompi": `case $* in *start*) us=4;; *) us=2;; esac; echo '{"bytes":64,"us":'$us'}'`,
		"mpich": `case $* in *"inner 2 1 1 0"*) us=1;; *) us=6;; esac; echo '{"bytes":64,"us":'$us'}'`,
	})
	rows := linesOf[row](f.succeed("halo"), "peers_us")
	if r := rows[4]; len(rows) != 6 || r.Operation != "axis 1 periodic" || r.Peer != "MPICH (inner)" || r.Ratio != 0.5 || *r.Beside != (beside{"start", 4, 0.25}) {
		t.Errorf("got %+v", rows)
	}
}

func TestTheUsersOwnMPIIsTheDefaultWithoutInstalledPeers(t *testing.T) {
	f := install(t, map[string]string{"gompi": "answer 1", "mine": `[ "$MPIR_CVAR_NOLOCAL" = 1 ] && answer 3`})
	bin := filepath.Join(f.Installed, "mine/bin")
	check(os.WriteFile(filepath.Join(bin, "mpicc"), []byte("#!/bin/sh\ngrep -q MPI_Allreduce \"$2\""), 0o700))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	if r := linesOf[row](f.succeed("tcp,allreduce"), "peers_us")[0]; r.Peer != "MPI" || r.Ratio != 3 {
		t.Errorf("got %+v", r)
	}
	f.MPIExecArgs = []string{"-x", "$HOME;"}
	f.succeed("tcp,allreduce")
	if line := f.launches("mine")[1]; !strings.HasPrefix(line, "mine -x $HOME; -n 2 ") {
		t.Errorf("ran %s", line)
	}
}

func TestFailuresAreExplained(t *testing.T) {
	const broken = "echo out of order >&2; exit 3"
	for _, c := range []struct {
		gompi, mpich, line, want string
		change                   func(*Options)
	}{
		{broken, "answer 1", "shm,allreduce", "gompi failed: exit status 3 at 64 B\nout of order", nil},
		{"answer 1", broken, "shm,allreduce", "MPICH failed: exit status 3", nil},
		{"answer 1", "answer 0", "shm,allreduce", "MPICH failed: it printed no time", nil},
		{"", "", "stream", "run bench/peers/install-nccl", nil},
		{"", "", "shm", "none of this case's peers", func(o *Options) { o.Peers = []string{"nccl"} }},
		{"", "", "shm", "Intel MPI: run bench/peers/install", func(o *Options) { o.Peers = []string{"intel mpi"} }},
		{"", "", "shm", "name your MPI with -mpicc", func(o *Options) { o.MPICC = "no-such-wrapper" }},
		{"", "", "shm", "building mpi_reduce_bench.c for MPI: exit status 1", func(o *Options) { o.MPICC, o.MPIExec = "false", "true" }},
	} {
		f := install(t, map[string]string{"gompi": c.gompi, "mpich": c.mpich})
		if c.change != nil {
			c.change(&f.Options)
		}
		_, warnings, err := f.run(false, c.line)
		if err == nil || !strings.Contains(warnings+err.Error(), c.want) {
			t.Errorf("got the error %v and %q, want %q", err, warnings, c.want)
		}
	}
}

func TestBadCasesAreExplained(t *testing.T) {
	for _, c := range []struct {
		text string
		size int
		want string
	}{
		{"udp", 64, "must start with one of shm, tcp"},
		{"shm,", 64, `"" is not one of`},
		{"shm,1", 64, "from 2 to"},
		{"shm,2,4", 64, "one number of ranks"},
		{"cuda,shared", 64, `"shared" is not one of`},
		{"stream,scan", 64, `"scan" is not one of`},
		{"shm,4,pingpong", 64, "takes 2 ranks"},
		{"shm,inplace,sendrecv", 64, "not in place"},
		{"graph,sendrecv", 64, "cannot be captured"},
		{"shm", 6, "not a multiple of 4"},
		{"shm,32", 64, "reducescatter of 64 B has no element"},
		{"local", 64, "multiple of 4 KiB"},
		{"local,float32,bitor", 4096, "floats have only"},
		{"halo,4", 64, `"4" is not one of`},
		{"halo", 1024, "cube"},
	} {
		_, err := New(Options{Sizes: []int{c.size}}, []string{c.text})
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", c.text, err, c.want)
		}
	}
}
