package control

import (
	"context"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/meter/history"
)

func TestARankWaitsForTheMemberThatLogsIfItsFaultNamesAnother(t *testing.T) {
	ranks := newRanks(t, 3)
	logger, last := ranks[0], ranks[2]
	last.Recorder.Message(last.world.group, history.Message{Verb: history.Send}, 1)

	// The logger's question reaches the last rank only once that waits for the logger, or has exited.
	held := make(chan struct{})
	release := sync.OnceFunc(func() { close(held) })
	last.network.Listen(last.rank, func(peer int, c net.Conn) {
		if peer == logger.rank {
			<-held
		}
		last.Serve(peer, c)
	})
	logger.network.Listen(logger.rank, func(peer int, c net.Conn) {
		if peer == last.rank {
			release()
		}
		logger.Serve(peer, c)
	})

	var logging sync.WaitGroup
	logging.Go(func() { logger.world.ReportHistories(fault.GaveUp(0, context.DeadlineExceeded)) })
	until(t, "rank 0 has claimed the report", func() bool { return logger.world.histories.granted.Load() != 0 })
	last.world.ReportHistories(fault.GaveUp(1, context.DeadlineExceeded))
	last.exit()
	release()
	logging.Wait()

	if len(logger.log) != 1 || len(ranks[1].log) != 0 {
		t.Fatalf("rank 0 has logged %d lines and rank 1 %d, want 1 and 0", len(logger.log), len(ranks[1].log))
	}
	if line := <-logger.log; !strings.Contains(line, "rank 2 then called send") {
		t.Errorf("the line lacks the history of rank 2: %s", line)
	}
}

func TestHistoriesAreLoggedOnceIfTheLoggerExitsBeforeAnotherClaimReachesIt(t *testing.T) {
	ranks := newRanks(t, 3)
	logger, last := ranks[0], ranks[2]
	last.Recorder.Message(last.world.group, history.Message{Verb: history.Send}, 1)
	exited := make(chan struct{})
	logger.network.Listen(logger.rank, func(int, net.Conn) { <-exited })

	var claiming sync.WaitGroup
	claiming.Go(func() { last.world.ReportHistories(fault.GaveUp(2, context.DeadlineExceeded)) })
	until(t, "rank 1 has granted the report to rank 2", func() bool { return ranks[1].world.histories.granted.Load() != 0 })
	logger.world.ReportHistories(fault.GaveUp(0, context.DeadlineExceeded))
	logger.exit()
	close(exited)
	claiming.Wait()

	if len(logger.log) != 1 || len(last.log) != 0 {
		t.Errorf("rank 0 has logged %d lines and rank 2 %d, want 1 and 0", len(logger.log), len(last.log))
	}
}
