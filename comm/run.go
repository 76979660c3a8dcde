package comm

import (
	"context"
	"errors"

	"github.com/gompirun/gompi/internal/communicator"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/inprocess"
	"github.com/gompirun/gompi/internal/job"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Run runs a job of 1 to 256 ranks in this process, with no launcher. It calls f on a goroutine for each
// rank, with the communicator of all, closes that when f returns, and returns once all ranks have. The ranks use the
// transports that processes would.
//
// The first error or panic of a rank ends the others: it breaks all communicators of the job, and cancels the
// context of f. Run returns that error after "rank N: ", unless it is only the loss of a rank that has an
// error of its own. A panic's error has the stack, and wraps the value if that is
// an error. [Comm.Abort] ends the job in the same way, and of the process only the goroutine that calls it.
//
// Several jobs may run at once, also within a rank of another, each with a Config of its own. Engine, SecretFile and
// RendezvousDir are not used, and the reductions of package accel ignore Offload. Two settings are for the whole process. While
// jobs run, it uses the lowest SIMD level that any of them has. PeerAccess is off if it is off in any of them.
//
// Ranks that open the same device share it, and read each other's buffers in place. docs/gpu.md says what that
// means for streams. In a profile, the goroutines of a rank have the label "rank".
func Run(ctx context.Context, n int, cfg Config, f func(context.Context, *Comm) error) error {
	if ctx == nil || f == nil {
		return fault.Wrap("run", "", 0, errors.New("the context or the function is nil"))
	}
	j := inprocess.Job{Ranks: n, Config: job.Config(cfg)}
	return j.Run(ctx, func(ctx context.Context, c *communicator.Comm) error { return f(ctx, opaque.Wrap[Comm](c)) })
}
