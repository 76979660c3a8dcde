package commtest

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/fault/ranklist"
	"github.com/gompirun/gompi/internal/inprocess"
	"github.com/gompirun/gompi/internal/meter/history"
	"github.com/gompirun/gompi/internal/sys/guard"
)

const (
	// defaultPatience is how long all ranks may wait for each other.
	defaultPatience = 2 * time.Second
	// Patience is counted in ticks, so that time in which a debugger has stopped the process does not count.
	ticksPerPatience = 10
	// otherWaits is how many times as long ranks may wait for something that cannot be seen into.
	otherWaits = 10
)

// watch ends the job if it stands still, and then abandons the ranks that go on waiting. It does so until stop.
func (r *run) watch(patience time.Duration) (stop func()) {
	patience = cmp.Or(max(patience, 0), defaultPatience)
	tasks := guard.NewTasks()
	tasks.Go(func() {
		ticker := time.NewTicker(max(patience/ticksPerPatience, time.Millisecond))
		defer ticker.Stop()
		w := watcher{run: r, patience: patience}
		for {
			select {
			case <-tasks.Context().Done():
				return
			case <-ticker.C:
			}
			if w.tick() {
				close(r.abandoned)
				return
			}
		}
	})
	return tasks.Close
}

type watcher struct {
	*run
	patience time.Duration
	progress int64
	ended    bool
	still    int // the ticks since either has changed, or a goroutine was found active
}

// tick looks at the job once, and reports whether its ranks are to be abandoned.
func (w *watcher) tick() (abandon bool) {
	ranks, ended := w.job.Statuses(), w.job.Ended()
	var progress int64
	for _, s := range ranks {
		progress += s.Progress
	}
	w.still++
	goroutines := idle
	if w.still > 1 {
		goroutines = activityOf(w.label)
	}
	if progress != w.progress || ended != w.ended || goroutines == active {
		w.progress, w.ended, w.still = progress, ended, 0
	}
	switch {
	case w.still < ticksPerPatience:
	case ended:
		return w.still >= 2*ticksPerPatience
	case goroutines == idle && !slices.ContainsFunc(ranks, w.mayGoOn):
		w.job.End(fmt.Errorf("deadlock\nall ranks have waited for each other for %v:\n%s", w.patience, w.table(ranks)))
	case w.still >= otherWaits*ticksPerPatience:
		w.job.End(fmt.Errorf("deadlock\nno rank has computed or communicated for %v:\n%s", otherWaits*w.patience, w.table(ranks)))
	}
	return false
}

// mayGoOn reports whether a rank could do something without the others.
func (w *watcher) mayGoOn(s inprocess.Status) bool {
	givesUpSoon := !s.Deadline.IsZero() && time.Until(s.Deadline) < otherWaits*w.patience
	return !s.Over && (s.BlockedFor < w.patience/2 || givesUpSoon)
}

func (w *watcher) table(ranks []inprocess.Status) string {
	rows := make([]ranklist.Row, len(ranks))
	for rank, s := range ranks {
		rows[rank] = ranklist.Row{Host: w.hostOf(rank), Where: s.Where}
	}
	return ranklist.Table(rows) + history.Paragraph(w.job.Histories())
}
