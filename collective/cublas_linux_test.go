package collective_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/ebitengine/purego"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/cuda"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// square queues y = x·x for matrices of n by n, with a new handle of cuBLAS.
func square(cublas uintptr, s *accel.Stream, y, x accel.Buffer[float32], n int32) error {
	var create func(handle *uintptr) int32
	var setStream func(handle, stream uintptr) int32
	var sgemm func(handle uintptr, transA, transB, m, n, k int32, alpha *float32, a uintptr, lda int32, b uintptr, ldb int32,
		beta *float32, c uintptr, ldc int32) int32
	purego.RegisterLibFunc(&create, cublas, "cublasCreate_v2")
	purego.RegisterLibFunc(&setStream, cublas, "cublasSetStream_v2")
	purego.RegisterLibFunc(&sgemm, cublas, "cublasSgemm_v2")
	return cuda.Do(s.Device(), func() error {
		handle := new(uintptr)
		status := create(handle)
		if status == 0 {
			status = setStream(*handle, s.Handle())
		}
		if status == 0 {
			status = sgemm(*handle, 0, 0, n, n, n, new(float32(1)), x.Addr(), n, x.Addr(), n, new(float32(0)), y.Addr(), n)
		}
		if status != 0 {
			return fmt.Errorf("cuBLAS returns the status %d", status)
		}
		return nil
	})
}

func TestAFirstCuBLASCallBehindALatePeer(t *testing.T) {
	ranktest.NeedGPU(t)
	cublas, err := purego.Dlopen("libcublas.so", purego.RTLD_NOW)
	if err != nil {
		t.Skip(err)
	}
	onEach(t, transports, func(t *testing.T, cfg comm.Config) {
		ranktest.Job{Ranks: 2, Config: cfg}.Spawn(t, withStream(cuda.Open, ranktest.First, func(r streamRank) {
			const n = 256
			x, xErr := accel.Alloc[float32](r.d, n*n)
			y, yErr := accel.Alloc[float32](r.d, n*n)
			p, err := collective.PlanAllreduce(r.c, x, x, reduce.Sum)
			r.check(xErr, yErr, err)
			time.Sleep(time.Duration(r.c.Rank()) * time.Second) // cuBLAS takes a while to come to its first launch
			r.check(accel.FillAsync(r.s, x, 1), p.Enqueue(r.s), square(cublas, r.s, y, x, n))
			bits, err := accel.View[int32](y)
			r.check(err)
			r.finds(bits, int32(math.Float32bits(2*2*n)))
		}))
	})
}
