package launcher

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/settings"
)

// shutdownWait bounds the wait for ranks to disconnect from the hub, and the wait for scancel.
const shutdownWait = 2 * time.Second

// Options are the settings that joining depends on, resolved.
type Options struct {
	SecretFile    string
	RendezvousDir string
	Binding       netauth.Binding
	TLS           bool
	Stall         time.Duration // a wait is logged after this long
	Logger        *slog.Logger
}

// Session is a rank's connection to the hub and to the launcher.
type Session struct {
	*bootstrap.Client
	Secret netauth.Secret
	// AbortPeers sends an abort to the other ranks. Abort calls it under launchers other than
	// gompirun. It reports whether all ranks that are still in the job have answered.
	AbortPeers func(code int) bool

	place    Place
	opts     Options
	hub      *bootstrap.Hub // in rank 0, until start-up is over
	file     rendezvousFile // the file that rank 0 has written and must remove, if any
	joinedBy rendezvousFile // the file that the ranks join through, if any
	pmi      *pmiBarrier
}

// Join connects to the job's hub. It waits for rank 0 if that hosts the hub, and under PMI
// it may wait for all ranks. The context governs only this call.
func Join(ctx context.Context, p Place, opts Options) (*Session, error) {
	s := &Session{Secret: p.Secret, place: p, opts: opts}
	if err := s.join(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Session) join(ctx context.Context) (err error) {
	p := s.place
	s.logOtherLauncher()
	switch {
	case p.Launcher == settings.Gompirun:
		s.Client, err = bootstrap.Dialer{Target: netauth.Target{TLS: s.opts.TLS}}.Join(ctx, p.Identity)
		return err
	case p.Size == 1:
		s.Secret = netauth.NewSecret()
		s.Client, err = bootstrap.Join(ctx, bootstrap.Identity{Size: 1})
		return err
	}
	secret, err := s.givenSecret()
	switch given := secret != (netauth.Secret{}); {
	case err != nil:
		return err
	case given && p.Addr != "":
		return s.joinByAddress(ctx, p.Addr, secret)
	case given && p.defaultAddr != "":
		return s.joinByAddress(ctx, p.defaultAddr, secret)
	case p.Addr != "":
		return fmt.Errorf("the ranks have an address and no way to share a secret: %s", secretFix)
	case p.Launcher == settings.PMI:
		return s.joinByPMI(ctx)
	case p.jobID != "":
		return s.joinByFile(ctx)
	case p.other != nil:
		return fmt.Errorf("%s makes this process one of %d ranks, which have no way to find each other: %s; or, to run it alone, set %s=none",
			p.other.rank, p.Size, addressFix, settings.Engine.Variable())
	}
	return fmt.Errorf("the ranks have no way to find each other: %s", addressFix)
}

// logOtherLauncher names the launcher that the engine's name does not, if there is one.
func (s *Session) logOtherLauncher() {
	switch l := s.place.other; {
	case s.place.sizeAssumed:
		s.opts.Logger.Warn("the launcher does not say how many ranks there are, so this process is a job of one rank: "+sizeFix, "launcher", l.name)
	case l != nil:
		s.opts.Logger.Info("took the rank from the launcher", "launcher", l.name, "variable", l.rank)
	}
}

// These texts tell users what to do when the ranks cannot find each other.
var (
	secretFix = "set " + settings.SecretFile.Variable() + " to a file with the same contents on every host, as made by " +
		"`(umask 077; openssl rand -hex 32 >FILE)`"
	addressFix = "set " + bootstrap.EnvAddr + " to the host of rank 0 and a free port, and " + secretFix
	fileFix    = "set " + settings.RendezvousDir.Variable() + " to a directory that all hosts share; or " + addressFix
)

// givenSecret returns the user's secret, or the zero Secret.
func (s *Session) givenSecret() (netauth.Secret, error) {
	if s.opts.SecretFile != "" {
		return readSecret(s.opts.SecretFile, s.opts.Logger)
	}
	text := s.place.env(bootstrap.EnvSecret)
	if text == "" {
		return netauth.Secret{}, nil
	}
	secret, err := netauth.SecretFrom([]byte(text))
	if err != nil {
		err = fmt.Errorf("%s: %w", bootstrap.EnvSecret, err)
	}
	return secret, err
}

// FinishStartup ends start-up, after the last round. Except under gompirun, it disconnects from the hub
// and from PMI, so that the rank depends only on its peers and the launcher does not take its exit
// for a crash.
func (s *Session) FinishStartup(ctx context.Context) error {
	if s.place.Launcher == settings.Gompirun {
		return nil
	}
	s.WaitForChildren(ctx)
	err := s.disconnect(ctx)
	if s.pmi != nil {
		err = errors.Join(err, s.pmi.finish(ctx))
	}
	return err
}

// LauncherTakes reports whether gompirun has started the process, and takes one of the reports of bootstrap.EnvReports from it.
func (s *Session) LauncherTakes(word string) bool {
	return s.place.Launcher == settings.Gompirun && s.place.env != nil && s.place.env.Takes(word)
}

// disconnect closes the connection to the hub. If the hub runs in this rank, it waits for the other
// ranks to disconnect, and then closes the hub.
func (s *Session) disconnect(ctx context.Context) (err error) {
	if s.file != "" {
		os.Remove(string(s.file)) // a leftover file is harmless: no hub accepts its secret
		s.file = ""
	}
	if s.Client != nil {
		err = s.Client.Close()
	}
	if s.hub != nil {
		s.hub.Drain(ctx)
		err = errors.Join(err, s.hub.Close())
		s.hub = nil
	}
	return err
}

// Close releases all that the session holds. It may be called again.
func (s *Session) Close() error {
	if s.pmi != nil {
		s.pmi.close()
	}
	ctx, cancel := context.WithTimeout(context.Background(), shutdownWait)
	defer cancel()
	return s.disconnect(ctx)
}

// Abort makes all other ranks exit with bootstrap.ExitStatus(code). The caller then exits.
func (s *Session) Abort(code int) {
	switch p := s.place; {
	case p.Launcher == settings.Gompirun:
		s.Client.Abort(code)
	case p.Size > 1:
		s.opts.Logger.Error("aborting the job", "code", code)
		if !s.AbortPeers(code) {
			p.killJob()
		}
	}
}

// killJob makes the launcher kill the ranks that do not answer. The job then reports the kill and
// not the abort's exit status. Open MPI, prterun and torchrun kill the job unasked when a rank fails.
func (p Place) killJob() {
	switch {
	case p.underHydra():
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL) // Hydra ends a job when a signal kills a rank
	case p.Launcher == settings.Slurm || p.Launcher == settings.PMI && inStep(p.env):
		ctx, cancel := context.WithTimeout(context.Background(), shutdownWait)
		defer cancel()
		step := p.env("SLURM_JOB_ID") + "." + p.env("SLURM_STEP_ID")
		_ = exec.CommandContext(ctx, "scancel", "--signal=KILL", "--", step).Run() // nothing else is left to try
	}
}
