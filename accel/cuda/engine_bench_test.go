package cuda

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/test/acceltest"
)

const engineBytes = 64 << 20

// openEngine returns the first GPU through the public API, and a fixture on the same context
// for plain driver calls.
func openEngine(b *testing.B) (*accel.Device, *accel.Stream, fixture) {
	r := newFixture(b)
	d, err := Open(0)
	r.must(err)
	b.Cleanup(func() { r.must(d.Close()) })
	s, err := d.NewStream()
	r.must(err)
	return d, s, r
}

// BenchmarkEngineAllocFree allocates and frees 64 MiB on a stream. The goal is 5 µs.
func BenchmarkEngineAllocFree(b *testing.B) {
	_, s, r := openEngine(b)
	cycle := func() {
		x, err := accel.AllocAsync[byte](s, engineBytes)
		r.must(err)
		r.must(accel.FreeAsync(s, x))
	}
	cycle()
	r.must(s.Sync(b.Context()))
	b.ReportAllocs()
	for b.Loop() {
		cycle()
	}
	r.must(s.Sync(b.Context()))
}

// raceDriver takes turns between the driver's way and ours, and reports both rates and
// how many times as fast ours is.
func raceDriver(b *testing.B, name string, theirs, ours func() error) {
	b.Run(name, func(b *testing.B) {
		var spent [2]time.Duration
		round := func() {
			for i, move := range []func() error{theirs, ours} {
				start := time.Now()
				if err := move(); err != nil {
					b.Fatal(err)
				}
				spent[i] += time.Since(start)
			}
		}
		round()
		clear(spent[:])
		for b.Loop() {
			round()
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(float64(b.N)*engineBytes/float64(spent[0]), "driver-GB/s")
		b.ReportMetric(float64(b.N)*engineBytes/float64(spent[1]), "gompi-GB/s")
		b.ReportMetric(float64(spent[0])/float64(spent[1]), "x-driver")
	})
}

// raceCopies races both forms of a copy against the driver's.
func raceCopies(b *testing.B, way string, s *accel.Stream, dst, src accel.Buffer[byte], theirs func() error) {
	raceDriver(b, way+"/Copy", theirs, func() error { return accel.Copy(dst, src) })
	raceDriver(b, way+"/CopyAsync", theirs, func() error { return errors.Join(accel.CopyAsync(s, dst, src), s.Sync(b.Context())) })
}

// BenchmarkEnginePinnedCopy copies 64 MiB each way. The goal is 0.9 times the driver.
func BenchmarkEnginePinnedCopy(b *testing.B) {
	d, s, r := openEngine(b)
	x, err := accel.Alloc[byte](d, engineBytes)
	r.must(err)
	pinned, err := accel.AllocPinned[byte](d, engineBytes)
	r.must(err)
	plain := func(dst, src accel.Buffer[byte]) func() error {
		raw := r.stream.(*stream)
		return func() error {
			c := begin(raw.device.context)
			c.do(cuMemcpyAsync, dst.Addr(), src.Addr(), engineBytes, raw.handle)
			c.do(cuStreamSynchronize, raw.handle)
			return c.end()
		}
	}
	raceCopies(b, "up", s, x, pinned, plain(x, pinned))
	raceCopies(b, "down", s, pinned, x, plain(pinned, x))
}

// BenchmarkEnginePageableCopy copies 64 MiB each way. The goal is 2 times the driver.
func BenchmarkEnginePageableCopy(b *testing.B) {
	d, s, r := openEngine(b)
	x, err := accel.Alloc[byte](d, engineBytes)
	r.must(err)
	host := bytes.Repeat([]byte{1}, engineBytes)
	addr := driver.Addr(x.Addr())
	raceCopies(b, "up", s, x, accel.Host(host), func() error { return r.stream.Upload(addr, host) })
	raceCopies(b, "down", s, accel.Host(host), x, func() error { return r.stream.Download(host, addr) })
}

// BenchmarkEngineCalibration times the first use of the model in a new process with an
// empty cache, so that loading the kernels counts. The goal is 200 ms.
func BenchmarkEngineCalibration(b *testing.B) {
	const variable, label = "GOMPI_TEST_CALIBRATE", "nanoseconds of calibration: "
	if os.Getenv(variable) != "" {
		acceltest.IsolateCache(b)
		d, _, r := openEngine(b)
		start := time.Now()
		_, err := d.MeasuredBandwidth()
		r.must(err)
		_, err = os.Stdout.WriteString(label + strconv.Itoa(int(time.Since(start))) + "\n")
		r.must(err)
		return
	}
	needGPU(b)
	var total, worst int
	for b.Loop() {
		child := exec.CommandContext(b.Context(), os.Args[0], "-test.run=^$", "-test.bench=^"+b.Name()+"$", "-test.benchtime=1x")
		child.Env = append(os.Environ(), variable+"=1")
		out, err := child.CombinedOutput()
		_, rest, _ := strings.Cut(string(out), label)
		figure, _, _ := strings.Cut(rest, "\n")
		spent, parseErr := strconv.Atoi(figure)
		if err = errors.Join(err, parseErr); err != nil {
			b.Fatalf("the child: %v\n%s", err, out)
		}
		total, worst = total+spent, max(worst, spent)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(total)/float64(b.N)/1e6, "mean-ms")
	b.ReportMetric(float64(worst)/1e6, "worst-ms")
}
