package inprocess

import (
	"fmt"
	"runtime"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/bootstrap/launcher"
	"github.com/gompirun/gompi/internal/job"
	"github.com/gompirun/gompi/internal/settings"
)

// platform is the process as one of its ranks sees it.
type platform struct {
	job.Platform
	job *Job
	id  bootstrap.Identity
}

// Place ignores whatever has started the process.
func (p platform) Place(string) (launcher.Place, error) {
	return launcher.Place{Launcher: settings.Gompirun, Identity: p.id}, nil
}

func (p platform) OwnsProcess() bool { return false }

// Exit ends the job and the calling goroutine, and leaves the process running.
func (p platform) Exit(status int) {
	err := fmt.Errorf("it has called Abort with status %d", status)
	p.job.fail(p.id.Rank, err)
	p.job.End(err) // of independent ranks too
	runtime.Goexit()
}
