package comm

import (
	"context"
	"errors"
	"time"

	"github.com/gompirun/gompi/internal/communicator"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/job"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/transport"
)

// Config holds a rank's settings. An empty field takes its value from the environment
// variable named beside it, and if that is not set, the first value listed. A variable
// gives a duration as 500ms, 2m or 1h30m, or as a number of seconds.
type Config struct {
	// Transport (GOMPI_TRANSPORT) is auto, shm or tcp, the same on all ranks. With shm,
	// Init fails unless all ranks can share memory.
	Transport string
	// Offload (GOMPI_OFFLOAD) is auto, host or device: who does the arithmetic. With auto
	// the bandwidth model chooses for each message, but operands that are all on the GPUs of
	// one host stay there. The host does it whatever the setting where no device can. It also
	// holds for the reductions of package accel.
	Offload string
	// SIMD (GOMPI_SIMD) is auto, avx512, avx2 or none. It holds for the whole process.
	SIMD string
	// Algorithm (GOMPI_ALGORITHM) is auto, whole, sliced, doubling, halving, direct or
	// hierarchical, the same on all ranks. A collective that the named algorithm cannot run
	// chooses as with auto.
	Algorithm string
	// Log (GOMPI_LOG) is warn, info or debug: how much goes to standard error.
	Log string

	// Heartbeat (GOMPI_HEARTBEAT) is how long a silent host is given before it counts as
	// lost, the same on all ranks. The default is 30 s.
	Heartbeat time.Duration
	// Stall (GOMPI_STALL) is how long a call waits before the stall is logged. The
	// default is 30 s.
	Stall time.Duration

	// Engine (GOMPI_ENGINE) is auto, gompirun, pmi, slurm, openmpi, torchrun, env or none:
	// what started this process. With none it runs alone, whatever the environment says.
	Engine string
	// InitTimeout (GOMPI_INIT_TIMEOUT) is how long Init waits for the other ranks before it
	// fails and names those that never came. The default is 5 minutes.
	InitTimeout time.Duration
	// SecretFile (GOMPI_SECRET_FILE) is a file with the same 16 to 4,096 secret bytes on
	// every host, for ranks that meet at an address given in GOMPI_ADDR.
	SecretFile string
	// RendezvousDir (GOMPI_RENDEZVOUS_DIR) is a directory that all hosts share, where rank 0
	// leaves a private file for the others under engines that pass nothing between ranks.
	// The default is .gompi in the user's home.
	RendezvousDir string
	// Interfaces (GOMPI_INTERFACES) restricts where other hosts reach this rank, by name,
	// address or subnet, as in "ib*,10.1.0.0/16". A list that starts with ^ names those not
	// to use. The default is all but loopback.
	Interfaces string
	// Ports (GOMPI_PORTS) is the range of ports to listen on, as in "50000-50099". Each rank
	// of a host needs one, and during Init up to two. By default the system chooses.
	Ports string
	// TLS (GOMPI_TLS, 0 or 1) encrypts and authenticates all traffic between hosts, with keys
	// made from the job's secret. It is the same on all ranks.
	TLS bool

	// Links is a transport with options, from the package transport/shm or transport/tcp. It has
	// no variable. If Transport is empty, the job uses only this transport, as if Transport named
	// it. If Transport is auto, the options apply wherever this transport is chosen.
	Links *transport.Transport

	// PeerAccess (GOMPI_PEER_ACCESS) is auto or off. With off, no GPU of this process accesses
	// another GPU's memory, and no neighbour's GPU accesses theirs: data between GPUs goes through
	// the host. Use it where an IOMMU makes peer access corrupt data. It holds for the whole process.
	PeerAccess string
}

// Init joins the job that this process was started in, and returns the communicator of all
// its ranks once they have all called Init. The context governs only this call. After Close, all
// ranks may call Init again, unless the mpiexec of MPICH or another PMI launcher has started them.
//
// The process may have been started by gompirun, srun, the mpiexec of MPICH or Open MPI,
// torchrun, or anything that sets GOMPI_RANK, GOMPI_SIZE, GOMPI_ADDR and GOMPI_SECRET_FILE.
// Otherwise it is a job of one rank. When [Config.InitTimeout] or the context's deadline
// passes, the error wraps [context.DeadlineExceeded] and names the ranks that never came.
//
// All ranks must be built from the same version of gompi. If two differ, Init fails and names both.
func Init(ctx context.Context, cfg Config) (*Comm, error) {
	if ctx == nil {
		return nil, fault.Wrap("init", "", 0, errors.New("the context is nil"))
	}
	c, err := communicator.Init(ctx, job.Config(cfg), job.OS(), communicator.DefaultSizes())
	if err != nil {
		return nil, fault.Wrap("init", "", 0, err)
	}
	return opaque.Wrap[Comm](c), nil
}
