package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// limitFlows limits what a host sends to 100 Mbit/s a flow for the rest of the test. Flows fall into 256 classes
// by their source ports.
func limitFlows(t *testing.T, host string) {
	var batch strings.Builder
	batch.WriteString("qdisc add dev eth0 root handle 1: htb\n")
	for class := range 256 {
		fmt.Fprintf(&batch, "class add dev eth0 parent 1: classid 1:%x htb rate 100mbit burst 128k cburst 128k quantum 65536\n", class+1)
		fmt.Fprintf(&batch, "filter add dev eth0 parent 1: protocol ip prio 1 u32 match ip sport %d 0x1fe flowid 1:%x\n", 2*class, class+1)
	}
	startWithInput(t, strings.NewReader(batch.String()), on(host, "tc", "-batch", "-")...).ends(0)
	t.Cleanup(func() { start(t, on(host, "tc", "qdisc", "del", "dev", "eth0", "root")...).ends(0) })
}

func TestAStripeThatIsCutBreaksTheCommunicatorAndNotTheJob(t *testing.T) {
	inLab(t)
	limitFlows(t, "ls1")
	limitFlows(t, "ls2")
	for _, setting := range []string{"GOMPI_TLS=0", "GOMPI_TLS=1"} {
		t.Run(setting, func(t *testing.T) {
			inLab(t)
			start(t, "env", setting, "GOMPI_LOG=info", gompirun, "-H", "ls1:1,ls2:1", self, "rank", "stripes").
				ends(0, `msg="sending over several sockets" rank=0 peer=1`, `msg="sending over several sockets" rank=1 peer=0`)
		})
	}
}

// loseAStripe is the role of two ranks whose link must take stripes by itself. Rank 0 then resets one of them.
// Both must get an error, and be able to go on with stripes after Shrink.
func loseAStripe(ctx context.Context, world *comm.Comm) error {
	if err := reduceOnStripes(ctx, world); err != nil {
		return err
	}
	if world.Rank() == 0 {
		time.AfterFunc(5*time.Millisecond, ranktest.ResetOneStripe)
	}
	var err error
	for call := 0; call < 1000 && err == nil; call++ {
		err = reduceLarge(ctx, world)
	}
	if !errors.Is(err, comm.ErrPeerLost) {
		return errors.Join(errors.New("the cut has not been reported as a lost peer"), err)
	}
	shrunk, err := world.Shrink(ctx)
	if err != nil {
		return err
	}
	if shrunk.Size() != world.Size() {
		return fmt.Errorf("%d ranks are left", shrunk.Size())
	}
	return errors.Join(reduceOnStripes(ctx, shrunk), world.Close())
}

// reduceOnStripes reduces until both ranks have had stripes for several calls in a row.
func reduceOnStripes(ctx context.Context, c *comm.Comm) error {
	for call, inARow := 0, 0; inARow < 20; call++ {
		if call == 100 {
			return errors.New("the link keeps no stripes")
		}
		if err := reduceLarge(ctx, c); err != nil {
			return err
		}
		striped, err := collective.AllreduceValue(ctx, c, ranktest.Stripes() > 1, reduce.And)
		if err != nil {
			return err
		}
		inARow++
		if !striped {
			inARow = 0
		}
	}
	return nil
}

// reduceLarge makes one allreduce of 4 MiB between two ranks, and checks its result.
func reduceLarge(ctx context.Context, c *comm.Comm) error {
	got, want := make([]byte, 4<<20), make([]byte, 4<<20)
	for i := range got {
		x := [2]byte{byte(i % 251), byte(i % 241)}
		got[i], want[i] = x[c.Rank()], x[0]^x[1]
	}
	err := collective.Allreduce(ctx, c, accel.Host(got), accel.Host(got), reduce.BitXor)
	if err == nil && !bytes.Equal(got, want) {
		err = errors.New("the result is damaged")
	}
	return err
}
