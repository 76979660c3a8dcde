package cuda

import (
	"os"
	"strconv"
)

// The driver maps a context's streams onto a few queues of the GPU's, and a stream that is held
// blocks its queue. When none is left, the work that would let them go cannot run, whatever
// its stream's priority. On an H100, 8 queues took 2 held streams with copies behind them and
// not 4, and 32 queues took 31.
const (
	queuesVariable = "CUDA_DEVICE_MAX_CONNECTIONS"
	usualQueues    = 8
	mostQueues     = 32
)

// queues is how many the driver has been told to use.
var queues = usualQueues

// askForQueues comes before cuInit. It asks for all, unless the user has chosen or another
// library has started the driver.
func askForQueues(c *call) {
	if started := c.try(cuDeviceGetCount, ref(&c.out[0])) == success; !started && os.Getenv(queuesVariable) == "" {
		_ = os.Setenv(queuesVariable, strconv.Itoa(mostQueues)) // if that fails, the usual number holds
	}
	if n, err := strconv.Atoi(os.Getenv(queuesVariable)); err == nil && n >= 1 {
		queues = min(n, mostQueues)
	}
}

// holdable returns how many streams may be held at once. It leaves queues for streams that
// wait for those, and for the work that they all wait for.
func holdable() int {
	if queues == 1 {
		return 0
	}
	return max(queues/2-2, 1)
}
