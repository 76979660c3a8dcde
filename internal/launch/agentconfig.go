package launch

import (
	"fmt"
	"os"
	"time"

	"github.com/gompirun/gompi/internal/settings"
)

// minTimeout allows for a channel that passes through several processes on each host.
const minTimeout = time.Second

// A agentConfig is what all of a job's agents are started with. It does not change.
type agentConfig struct {
	timeout      time.Duration // how long an agent may be silent
	startTimeout time.Duration // how long a host may be, before its agent runs
	dir          string        // ours
	launcher     programFile
	launcherSize int64
	programs     []programFile // by program
}

func newAgentConfig(job *Job) (*agentConfig, error) {
	k := new(agentConfig)
	var err error
	if k.timeout, err = setting(job, settings.Heartbeat); err != nil {
		return nil, err
	}
	k.timeout = max(k.timeout, minTimeout)
	if k.startTimeout, err = setting(job, settings.InitTimeout); err != nil {
		return nil, err
	}
	if k.dir, err = os.Getwd(); err != nil {
		return nil, err
	}
	if k.launcher.Path, err = os.Executable(); err != nil {
		return nil, err
	}
	if job.Stage {
		self, _ := ownExecutable() // digest reports the same error
		if k.launcher.Digest, k.launcherSize, err = digest(self); err != nil {
			return nil, fmt.Errorf("cannot stage gompirun: %w", err)
		}
	}
	for _, p := range job.Programs {
		o, err := findProgramFile(p, job.Stage)
		if err != nil {
			return nil, fmt.Errorf("cannot stage %q: %w", p.Argv[0], err)
		}
		k.programs = append(k.programs, o)
	}
	return k, nil
}

// setting returns the value that rank 0 will see.
func setting(job *Job, d settings.Duration) (time.Duration, error) {
	if text := lookup(with(nil, job.Programs[0].Env...), d.Variable()); text != "" {
		if err := os.Setenv(d.Variable(), text); err != nil {
			return 0, err
		}
	}
	return d.Resolve(0)
}
