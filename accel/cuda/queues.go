package cuda

import (
	"os"
	"strconv"
)

// The driver maps a context's streams onto a few queues of the GPU's, and a stream that is held
// blocks its queue. When none is left, the work that would let them go cannot run, whatever
// its stream's priority. On an H100, 8 queues took 2 held streams with copies behind them and
// not 4, and 32 queues took 31. Asking for 32 is left to the user, since it makes every
// process seconds slower to start.
const (
	queuesVariable = "CUDA_DEVICE_MAX_CONNECTIONS"
	defaultQueues  = 8
	maxQueues      = 32
)

// maxBlockedStreams returns how many streams may be held at once. It leaves queues for streams that
// wait for those, and for the work that they all wait for.
func maxBlockedStreams() int {
	queues, err := strconv.Atoi(os.Getenv(queuesVariable))
	switch {
	case err != nil || queues < 1:
		queues = defaultQueues
	case queues == 1:
		return 0
	}
	return max(min(queues, maxQueues)/2-2, 1)
}
