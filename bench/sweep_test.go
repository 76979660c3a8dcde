package bench

import (
	"context"
	"fmt"
	"testing"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/fold"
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

func TestOperandsAreRightOnlyAfterTheCall(t *testing.T) {
	sc := sweepCase{hostMemory, must(fold.Lookup(fold.Int32, fold.Sum)), 400}
	ranktest.Run(t, 3, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
		for _, k := range timedKinds[:len(timedKinds)-1] {
			for _, inPlace := range []bool{k == coll.Bcast, true} {
				o := operands{Shape: k.Shape(), sweepCase: sc, rank: c.Rank(), ranks: c.Size()}
				check(o.fill(&arena{}, inPlace))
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
