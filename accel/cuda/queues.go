package cuda

import (
	"os"
	"strconv"
)

// The driver maps a context's streams onto a few hardware queues, and a blocked stream blocks its
// queue. When every queue is blocked, the work that would unblock the streams cannot run,
// whatever its stream's priority. On an H100, 8 queues could take 2 blocked streams with copies
// behind them but not 4, and 32 queues could take 31. Asking for 32 is left to the user, since it
// makes every process seconds slower to start.
const (
	queuesVariable = "CUDA_DEVICE_MAX_CONNECTIONS"
	defaultQueues  = 8
	queuesUnderMPS = 2 // the default there
	maxQueues      = 32
)

// maxBlockedStreams returns how many streams may be blocked at once. It leaves queues for streams that
// wait for those, and for the work that they all wait for.
func maxBlockedStreams(mps bool) int {
	queues, err := strconv.Atoi(os.Getenv(queuesVariable))
	switch {
	case (err != nil || queues < 1) && mps:
		queues = queuesUnderMPS
	case err != nil || queues < 1:
		queues = defaultQueues
	case queues == 1:
		return 0
	}
	return max(min(queues, maxQueues)/2-2, 1)
}
