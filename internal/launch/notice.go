package launch

import (
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

// notices are the signals that neither end nor suspend a job. Schedulers send them as warnings of a
// limit. SIGUSR1 asks for the ranks' status, and the others are forwarded to the ranks. SIGURG
// cannot be one, since Go's runtime sends it to its own threads.
var notices = []os.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGXCPU}

func isNotice(sig syscall.Signal) bool { return slices.Contains(notices, os.Signal(sig)) }

// noticeWindow is how long a scheduler may take to deliver one notice to all hosts.
const noticeWindow = 5 * time.Second

// A noticeFilter merges the copies of a notice that a scheduler sends to gompirun and to each agent.
// The zero value is ready, and its method may run concurrently.
type noticeFilter struct {
	mu     sync.Mutex
	latest map[syscall.Signal]noticeCopies
}

type noticeCopies struct {
	first     time.Time
	receivers map[string]bool
}

// isNew records that a host's agent has received a notice, or gompirun if host is empty. It reports
// false for a copy: a notice that soon follows the same signal to other receivers only.
func (f *noticeFilter) isNew(sig syscall.Signal, host string, now time.Time) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	copies, seen := f.latest[sig]
	if seen && !copies.receivers[host] && now.Sub(copies.first) < noticeWindow {
		copies.receivers[host] = true
		return false
	}
	if f.latest == nil {
		f.latest = make(map[syscall.Signal]noticeCopies)
	}
	f.latest[sig] = noticeCopies{now, map[string]bool{host: true}}
	return true
}

// deliverNotice adds a notice to the signals unless it is a copy. Like os/signal, it drops one that
// does not fit.
func (p parentLink) deliverNotice(sig syscall.Signal, host string) {
	if p.notices.isNew(sig, host, time.Now()) {
		select {
		case p.signals <- sig:
		default:
		}
	}
}
