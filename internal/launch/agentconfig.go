package launch

import (
	"fmt"
	"os"
	"time"

	"github.com/gompirun/gompi/internal/settings"
)

// minTimeout is the shortest heartbeat timeout. A heartbeat passes through several processes on
// each host, which takes time.
const minTimeout = time.Second

// An agentConfig holds what is needed to start any of a job's agents. It does not change.
type agentConfig struct {
	timeout      time.Duration // how long an agent may be silent
	startTimeout time.Duration // how long a host may take to start its agent
	hasGrace     bool          // the user has said how long ranks need after a signal
	dir          string        // gompirun's working directory
	launcher     programFile
	launcherSize int64
	programs     []programFile // by program
}

func newAgentConfig(job *Job) (*agentConfig, error) {
	config := &agentConfig{hasGrace: job.Grace != 0}
	var err error
	if config.timeout, err = setting(job, settings.Heartbeat); err != nil {
		return nil, err
	}
	config.timeout = max(config.timeout, minTimeout)
	if config.startTimeout, err = setting(job, settings.InitTimeout); err != nil {
		return nil, err
	}
	if config.dir, err = os.Getwd(); err != nil {
		return nil, err
	}
	if config.launcher.Path, err = os.Executable(); err != nil {
		return nil, err
	}
	if job.Stage {
		self, _ := ownExecutable() // digest reports the same error
		if config.launcher.Digest, config.launcherSize, err = digest(self); err != nil {
			return nil, fmt.Errorf("cannot stage gompirun: %w", err)
		}
	}
	for _, p := range job.Programs {
		o, err := findProgramFile(p, job.Stage)
		if err != nil {
			return nil, fmt.Errorf("cannot stage %q: %w", p.Argv[0], err)
		}
		config.programs = append(config.programs, o)
	}
	return config, nil
}

// setting returns the value that a setting has for rank 0, which includes variables given with -x.
func setting(job *Job, d settings.Duration) (time.Duration, error) {
	if err := adoptVariables(job, d.Variable()); err != nil {
		return 0, err
	}
	return d.Resolve(0)
}

// adoptVariables gives this process the values that rank 0's program has for the named variables.
func adoptVariables(job *Job, names ...string) error {
	env := with(nil, job.Programs[0].Env...)
	for _, name := range names {
		if text := lookup(env, name); text != "" {
			if err := os.Setenv(name, text); err != nil {
				return err
			}
		}
	}
	return nil
}
