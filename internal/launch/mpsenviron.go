package launch

import "path/filepath"

const (
	mpsPipeVariable = "CUDA_MPS_PIPE_DIRECTORY"
	mpsLogVariable  = "CUDA_MPS_LOG_DIRECTORY"
	queuesVariable  = "CUDA_DEVICE_MAX_CONNECTIONS"

	// queuesWithoutMPS is how many hardware queues the driver gives a process by default. It gives
	// an MPS client only 2, so a held stream would often hold up the work of another.
	queuesWithoutMPS = "8"
)

// mpsClientVariables are the variables that the ranks get and the daemon does not.
//
// A daemon that has CUDA_VISIBLE_DEVICES renumbers the GPUs, and its clients' own values then refer
// to the new numbers. Without it, a rank's value means what it means without MPS, even if a wrapper
// sets it. The others would make one program's settings the limits or defaults for all programs.
var mpsClientVariables = []string{
	"CUDA_VISIBLE_DEVICES", queuesVariable,
	"CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT", "CUDA_MPS_CLIENT_PRIORITY",
}

// mpsDaemonEnviron derives the daemon's environment from that of a rank. A log directory that the
// user has named stays, since that is the way to keep the logs.
func mpsDaemonEnviron(env []string, dir string) []string {
	env = with(without(env, mpsClientVariables...), mpsPipeVariable+"="+filepath.Join(dir, mpsPipes))
	return withDefault(env, mpsLogVariable, filepath.Join(dir, mpsLogs))
}

// mpsClientEnviron returns a copy of a rank's environment that makes it a client of the daemon.
func mpsClientEnviron(env []string, dir string) []string {
	env = with(env, mpsPipeVariable+"="+filepath.Join(dir, mpsPipes))
	return withDefault(env, queuesVariable, queuesWithoutMPS)
}
