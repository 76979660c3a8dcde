package cluster

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	ranks  = 7
	uneven = "lsh:1,ls1:4,ls2:2"
)

// A launcher starts the ranks with one variable set, and returns their output.
type launcher func(t *testing.T, setting string) string

// command returns a launcher that runs one command. In options, SETTING is replaced by the
// variable and its value.
func command(program, options string) launcher {
	return func(t *testing.T, setting string) string {
		args := slices.Concat([]string{"env", setting, program}, strings.Fields(options), []string{self, "rank", "once"})
		for i, arg := range args {
			args[i] = strings.NewReplacer("SETTING", setting, "GOMPIRUN", gompirun).Replace(arg)
		}
		return start(t, args...).ends(0)
	}
}

// bareVariables starts each rank by itself, rank 0 last.
func bareVariables(t *testing.T, setting string) (output string) {
	secret := filepath.Join(t.TempDir(), "secret")
	must(0, os.WriteFile(secret, []byte(rand.Text()), 0o600))
	var runs []*run
	for rank, host := range slices.Backward([]string{"ls1", "ls2", "ls1", "lsh", "ls1", "ls2", "ls1"}) {
		runs = append(runs, start(t, on(host, "env", setting, fmt.Sprint("GOMPI_RANK=", rank), fmt.Sprint("GOMPI_SIZE=", ranks),
			"GOMPI_ADDR=ls1:29400", "GOMPI_SECRET_FILE="+secret, self, "rank", "once")...))
	}
	for _, r := range runs {
		output += r.ends(0)
	}
	return output
}

func launchers() map[string]launcher {
	const (
		hydra   = "-n 7 -hosts " + uneven
		openMPI = "-n 7 --host " + uneven + " --allow-run-as-root --bind-to none -x SETTING"
	)
	all := map[string]launcher{
		"gompirun over ssh":      command(gompirun, "-H "+uneven),
		"gompirun by node":       command(gompirun, "-H "+uneven+" --map-by node"),
		"gompirun in allocation": command("salloc", "--quiet -N 3 -n 7 GOMPIRUN"),
		"srun with PMI":          command("srun", "--mpi=pmi2 -N 3 -n 7"),
		"srun without PMI":       command("srun", "--mpi=none -N 3 -n 7 --distribution=cyclic"),
		"Hydra":                  command("mpiexec.hydra", hydra),
		"Open MPI":               command("mpirun.openmpi", openMPI),
		"bare variables":         bareVariables,
	}
	// The releases that the benchmarks compare with, where bench/peers/install has run.
	for name, peer := range map[string][2]string{"Hydra of the peers": {"mpich", hydra}, "Open MPI of the peers": {"ompi", openMPI}} {
		path := filepath.Join(os.Getenv("PEERS"), peer[0], "bin", "mpiexec")
		if _, err := os.Stat(path); err == nil {
			all[name] = command(path, peer[1])
		}
	}
	return all
}

func TestSameBits(t *testing.T) {
	inLab(t)
	all := launchers()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		for _, setting := range []string{"GOMPI_TLS=0", "GOMPI_TLS=1"} {
			t.Run(name+"/"+setting, func(t *testing.T) {
				inLab(t)
				overheard := tapLink(t, "v2")
				checkResults(t, all[name](t, setting))
				if got, want := overheard(), setting == "GOMPI_TLS=0"; got != want {
					t.Errorf("the ranks' data could be read on the link to ls2: %v, want %v", got, want)
				}
			})
		}
	}
}

// checkResults checks that every rank printed the right digest, and that the ranks were spread
// unevenly over three hosts.
func checkResults(t *testing.T, output string) {
	t.Helper()
	want := rightDigest(ranks)
	seen, perHost := map[int]bool{}, map[string]int{}
	for line := range strings.Lines(output) {
		var rank int
		var host, digest string
		if _, err := fmt.Sscan(line, &rank, &host, &digest); err != nil || digest != want || seen[rank] {
			t.Fatalf("want the digest %s once from each rank, got:\n%s", want, output)
		}
		seen[rank] = true
		perHost[host]++
	}
	if len(seen) != ranks || len(perHost) != 3 {
		t.Errorf("want %d ranks on three hosts, got:\n%s", ranks, output)
	}
}

// tapLink starts recording one of the lab's links. The function that it returns reports
// whether the marker has crossed the link.
func tapLink(t *testing.T, link string) func() bool {
	everything := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	fd := must(unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0))
	t.Cleanup(func() { unix.Close(fd) })
	request := must(unix.NewIfreq(link))
	must(0, unix.IoctlIfreq(fd, unix.SIOCGIFINDEX, request))
	must(0, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 256<<20))
	must(0, unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: everything, Ifindex: int(request.Uint32())}))
	return func() bool {
		if stats := must(unix.GetsockoptTpacketStats(fd, unix.SOL_PACKET, unix.PACKET_STATISTICS)); stats.Drops > 0 {
			t.Errorf("the tap missed %d packets", stats.Drops)
		}
		for packet := make([]byte, 128<<10); ; {
			n, err := unix.Read(fd, packet)
			if err != nil || bytes.Contains(packet[:n], marker("once")) {
				return err == nil
			}
		}
	}
}
