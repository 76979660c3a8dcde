package comm_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/transport/tcp"
)

// Each of these cases sleeps for two seconds, so they all run at once, however few tests may run in parallel.
func TestWhatEndsAfterAGrace(t *testing.T) {
	t.Parallel()
	var cases sync.WaitGroup
	run := func(name string, test func(t *testing.T)) { cases.Go(func() { t.Run(name, test) }) }
	for _, transport := range []string{"shm", "tcp"} {
		cfg := comm.Config{Transport: transport}
		run("Close with sends that nobody receives over "+transport, func(t *testing.T) { closeWithUnreceivedSends(newPair(t, cfg)) })
		run("messages of a stopped peer over "+transport, func(t *testing.T) {
			ranktest.Job{Ranks: 2, Config: cfg}.Spawn(t, giveUpOnAStoppedPeer)
		})
	}
	run("Close with messages that a stopped peer has not taken", func(t *testing.T) {
		links := tcp.New(tcp.Options{SendBuffer: 1 << 20, ReceiveBuffer: 64 << 10})
		ranktest.Job{Ranks: 2, Config: comm.Config{Links: links, Heartbeat: 2 * time.Second}}.Spawn(t, closeBeforeAStoppedPeer)
	})
	cases.Wait()
}

// otherProcess returns the process of the other of two ranks.
func otherProcess(ctx context.Context, c *comm.Comm) (pid int, err error) {
	pids := make([]int, 2)
	if err := collective.Allgather(ctx, c, accel.Host(pids), one(os.Getpid())); err != nil {
		return 0, err
	}
	if pid = pids[1-c.Rank()]; pid <= 0 || pid == os.Getpid() {
		return 0, fmt.Errorf("the ranks have the process identifiers %v", pids)
	}
	return pid, nil
}

func allThreadsStopped(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid)) // the pattern is well formed
	for _, thread := range threads {
		if status, err := os.ReadFile(thread); err != nil || !strings.Contains(string(status), "State:\tT") {
			return false
		}
	}
	return len(threads) > 0
}

// whileStopped stops a process, calls f once none of its threads runs, and continues it.
func whileStopped(ctx context.Context, pid int, f func() error) error {
	err := syscall.Kill(pid, syscall.SIGSTOP)
	for err == nil && !allThreadsStopped(pid) {
		time.Sleep(time.Millisecond)
		err = ctx.Err()
	}
	if err == nil {
		err = f()
	}
	return errors.Join(err, syscall.Kill(pid, syscall.SIGCONT))
}

// Rank 1 has announced a message, and has a receive for another, when it stops. Each is on its own communicator.
func giveUpOnAStoppedPeer(ctx context.Context, world *comm.Comm) error {
	in, inErr := world.Dup(ctx)
	out, outErr := world.Dup(ctx)
	pid, err := otherProcess(ctx, world)
	if err = errors.Join(err, inErr, outErr); err != nil {
		return err
	}
	dst, src := accel.Host(make([]byte, overEager)), accel.Host(make([]byte, overEager))
	gaveUp := func(err error) error {
		return errors.Join(ranktest.Says(err, comm.ErrBroken, "rank 0 gave up", "rank 1 is stopped"), ranktest.Says(err, context.Canceled))
	}
	if world.Rank() == 1 {
		recv, recvErr := comm.StartRecv(out, dst, 0, 0)
		send, sendErr := comm.StartSend(in, src, 0, 0)
		err := errors.Join(recvErr, sendErr, collective.Barrier(ctx, world))
		// Once it runs again, it may complete a message from what its link holds before it hears of the fault.
		_ = comm.WaitAll(ctx, recv, send)
		return errors.Join(err, gaveUp(collective.Barrier(ctx, in)), gaveUp(collective.Barrier(ctx, out)), collective.Barrier(ctx, world))
	}
	if _, err := comm.Probe[byte](ctx, in, 1, 0); err != nil {
		return err
	}
	err = whileStopped(ctx, pid, func() error {
		ended := cancelledContext(ctx)
		// A receive that has matched nothing needs no answer.
		if err := errors.Join(ranktest.Says(receives(ended, world, 1, 0, 0), context.Canceled), world.Err()); err != nil {
			return err
		}
		sent := resultOf(func() error { return comm.Send(ended, out, src, 1, 0) })
		_, recvErr := comm.Recv(ended, in, dst, 1, 0)
		return errors.Join(gaveUp(recvErr), gaveUp(<-sent), gaveUp(in.Err()), gaveUp(out.Err()))
	})
	return errors.Join(err, collective.Barrier(ctx, world), collective.Barrier(ctx, world))
}

func closeBeforeAStoppedPeer(ctx context.Context, c *comm.Comm) error {
	pid, err := otherProcess(ctx, c)
	if err != nil {
		return err
	}
	if c.Rank() == 1 {
		// It stays until rank 0 has gone.
		return errors.Join(comm.Send(ctx, c, one(0), 0, 0), ranktest.Says(receives(ctx, c, 0, 1, 0), comm.ErrPeerLost))
	}
	if err := receives(ctx, c, 1, 0, 0); err != nil {
		return err
	}
	return whileStopped(ctx, pid, func() error {
		if err := comm.Send(ctx, c, accel.Host(make([]byte, 256<<10)), 1, 0); err != nil {
			return err
		}
		return ranktest.Says(c.Close(), nil, "close on world", "messages to rank 1 may not have been delivered")
	})
}

// closeWithUnreceivedSends checks that Close says which of the started sends it has not delivered.
func closeWithUnreceivedSends(p pair) {
	long := accel.Host(make([]byte, overEager))
	var sends []comm.Request
	for tag := range 3 {
		sends = append(sends, p.started(comm.StartSend(p.ranks[0], long, 1, tag)))
	}
	recv := p.started(comm.StartRecv(p.ranks[1], accel.Host(make([]byte, overEager)), 0, 1))
	p.check(
		ranktest.Says(p.ranks[0].Close(), nil, "close on world", "2 of the sends that were started to rank 1", "were given up"),
		ranktest.Says(sends[0].Wait(p.ctx), comm.ErrClosed), sends[1].Wait(p.ctx), recv.Wait(p.ctx),
		ranktest.Says(errorOf(comm.Recv(p.ctx, p.ranks[1], long, 0, 0)), comm.ErrPeerLost, "rank 0 has closed"),
		p.ranks[0].Close(),
	)
}
