package bench

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

func TestEveryCollectiveHasACommand(t *testing.T) {
	for _, k := range timedKinds {
		flags, rows, bytes := " -produce -memory host,device -device emu -type int16 -sizes 9001", 2, 9000
		if k == coll.Barrier {
			flags, rows, bytes = "", 1, 0
		}
		output := succeed(t, k.String()+" -n 3 -batch 1ns -format json"+flags)
		got := linesOf[collectiveRow](t, output, "")
		if len(got) != rows || got[0].Collective != k.String() || got[0].Bytes != bytes || got[0].Micros <= 0 || (got[0].Op == "sum") != k.Shape().Folds {
			t.Errorf("%v printed\n%s", k, output)
		}
	}
}

func TestEveryFormOfACollective(t *testing.T) {
	for i, k := range timedKinds[:len(timedKinds)-1] {
		f := []form{enqueueForm, boundForm, graphForm}[i%3]
		output := succeed(t, fmt.Sprint(k, " -batch 1ns -format json -produce -memory device -device emu -sizes 4K -form ", f))
		if got := linesOf[collectiveRow](t, output, ""); len(got) != 1 || got[0].Form != f || got[0].Micros <= 0 {
			t.Errorf("%v printed\n%s", k, output)
		}
	}
}

func TestFusedAndWideCalls(t *testing.T) {
	for line, want := range map[string]collectiveRow{
		"allreduce -buffers 20 -produce":                                              {Buffers: 20},
		"allreduce -buffers 20 -inplace -memory shared -form run":                     {Buffers: 20, Form: runForm},
		"allreduce -buffers 20 -produce -memory device -device emu -form graph":       {Buffers: 20, Form: graphForm},
		"allreduce -wide -type bfloat16":                                              {Wide: true},
		"allreduce -wide -type float16 -op max -form run":                             {Wide: true, Form: runForm},
		"reducescatter -wide -type float8e4m3 -op avg":                                {Wide: true},
		"reducescatter -wide -type float8e5m2 -memory device -device emu -form bound": {Wide: true, Form: boundForm},
	} {
		output := succeed(t, line+" -batch 1ns -format json -sizes 20K")
		got := linesOf[collectiveRow](t, output, "")
		if len(got) != 1 || got[0].Buffers != want.Buffers || got[0].Wide != want.Wide || got[0].Form != want.Form || got[0].Micros <= 0 {
			t.Errorf("%s printed\n%s", line, output)
		}
	}
}

func TestTheBuffersOfAFusedCallDifferInLength(t *testing.T) {
	v := must(inBuffers(func(size int) (offload.View, error) { return offload.BytesView(make([]byte, size)), nil }, 200, 4)(1700 << 10))
	var sizes []int
	for _, part := range v.Parts() {
		sizes = append(sizes, part.Size())
	}
	if least, most := slices.Min(sizes), slices.Max(sizes); len(sizes) != 200 || v.Size() != 1700<<10 || least/100 != 10 || most/1000 != 16 {
		t.Errorf("%d buffers of %d to %d bytes have %d in all", len(sizes), least, most, v.Size())
	}
}

func TestOperandsAreRightOnlyAfterTheCall(t *testing.T) {
	sc := sweepCase{hostMemory, must(fold.Lookup(fold.Int32, fold.Sum)), 400}
	ranktest.Run(t, 3, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
		for _, k := range timedKinds[:len(timedKinds)-1] {
			for _, inPlace := range []bool{k == coll.Bcast, true} {
				o := operands{Shape: k.Shape(), sweepCase: sc, rank: c.Rank(), ranks: c.Size()}
				check(o.fill(&arena{}, inPlace, 0))
				// In place, the result of rank 0 may be its own source.
				if o.dst.Size() > 0 && (c.Rank() == 2 || !inPlace) && o.verify() == nil {
					t.Errorf("%v, in place %t: rank %d has its result before the call", k, inPlace, c.Rank())
				}
				check(elements[fold.Int32].collective(ctx, c, call{kind: k, op: opOf(sc.kernel), dst: o.dst, src: o.src})(1))
				if err := o.verify(); err != nil {
					return fmt.Errorf("%v, in place %t: %w", k, inPlace, err)
				}
			}
		}
		return nil
	})
}

func TestMessagesInEveryMemory(t *testing.T) {
	needNeighbours(t)
	for _, command := range []string{"pingpong", "sendrecv"} {
		t.Run(command, func(t *testing.T) { checkMessageRows(t, command) })
	}
}

func checkMessageRows(t *testing.T, command string) {
	output := succeed(t, command+" -transport shm,tcp -memory all -device emu -type bool -produce -sizes 8,300K -batch 1ns -format json")
	rows := linesOf[messageRow](t, output, "")
	if len(rows) != 4*len(allMemories) {
		t.Fatalf("printed\n%s", output)
	}
	for i, r := range rows {
		if r.Transport != []string{"shm", "tcp"}[i/2/len(allMemories)] || r.Memory != allMemories[i/2%len(allMemories)] ||
			r.Bytes != []int{8, 300 << 10}[i%2] || !near(r.Bandwidth, 1e-3*float64(r.Bytes)/r.Micros) {
			t.Errorf("row %d is %+v", i, r)
		}
	}
}
