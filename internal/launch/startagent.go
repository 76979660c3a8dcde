package launch

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"time"
)

// The remote shell always runs sh, whatever the user's login shell is, and sh reads one of the
// scripts below from its standard input. The scripts contain nothing about the job except the path
// of gompirun. Each is one compound command, and nothing more is sent until the host has answered,
// so that sh cannot read ahead into the data that follows.
//
// The host answers with a line that contains one of the following texts. Earlier lines come from
// login scripts, and are ignored.
const (
	// greeting is followed by protocolVersion, and from the next line on by frames.
	greeting = "gompi-agent protocol "
	// protocolVersion covers the agent's arguments, the frames and messages.go.
	protocolVersion = "1"
	// wantsLauncher is followed by the output of uname -sm.
	wantsLauncher = "gompi-agent wanted for "
	lacksLauncher = "gompi-agent not found"

	stagePrefix    = "gompi-stage."
	maxLoginOutput = 1 << 20
)

// The method script sets $self and $args before either script, and $digest and $size for
// stagingScript.
const plainScript = `
	[ -f "$self" ] && [ -x "$self" ] || self=$(command -v gompirun) || { echo '` + lacksLauncher + `'; exit 127; }
	exec "$self" $args
`

// stagingScript also replaces sh with the agent, since a scheduler may signal only the process that it
// has started. From then on it is the agent that removes the directory.
const stagingScript = `
	dir=$(mktemp -d "${TMPDIR:-/tmp}/` + stagePrefix + `XXXXXX") || exit
	trap 'rm -rf "$dir"' EXIT
	trap 'exit 1' HUP INT TERM PIPE
	if [ ! -x "$self" ] || [ "$({ sha256sum <"$self" || shasum -a 256 <"$self"; } 2>/dev/null)" != "$digest  -" ]; then
		self=$dir/gompirun
		echo "` + wantsLauncher + `$(uname -sm)"
		head -c $size >"$self" && [ $(wc -c <"$self") -eq $size ] && chmod u+x "$self" || exit
		[ -x "$self" ] || { echo "programs in $dir cannot be run: set TMPDIR there" >&2; exit 126; }
	fi
	exec "$self" $args "$dir"
`

func (config *agentConfig) script() string {
	body := plainScript
	if config.launcher.Digest != "" {
		body = stagingScript
	}
	quoted := "'" + strings.ReplaceAll(config.launcher.Path, "'", `'\''`) + "'"
	return fmt.Sprintf("{ self=%s args='%s %v' digest=%s size=%d%s}\n", quoted, agentFlag, config.timeout, config.launcher.Digest, config.launcherSize, body)
}

// startAgent waits for the agent's greeting and checks its protocol version. With viaShell, it
// first sends the script that starts the agent, and then a copy of gompirun if the script asks for
// one.
func (config *agentConfig) startAgent(sh *remoteShell, viaShell bool) (err error) {
	limit := config.startTimeout
	watchdog := time.AfterFunc(limit, sh.closePipes)
	defer func() {
		if !watchdog.Stop() {
			err = fmt.Errorf("no answer in %v", limit)
		}
	}()
	if viaShell {
		_, _ = io.WriteString(sh.stdin, config.script()) // if this fails, so will the read
	}
	loginOutput := &io.LimitedReader{R: sh, N: maxLoginOutput}
	for {
		line, err := readLine(loginOutput)
		switch {
		case loginOutput.N == 0:
			return fmt.Errorf("the remote shell printed over %d MiB without starting gompirun", maxLoginOutput>>20)
		case errors.Is(err, io.EOF):
			return io.ErrUnexpectedEOF
		case err != nil:
			return err
		case strings.HasSuffix(line, lacksLauncher):
			return fmt.Errorf("gompirun is neither at %q nor in PATH there: install it, or use --stage", config.launcher.Path)
		}
		if _, version, ok := strings.Cut(line, greeting); ok {
			sh.answered.Store(true)
			if version != protocolVersion {
				return fmt.Errorf("its gompirun speaks protocol %q and this one %q: install the same release, or use --stage", version, protocolVersion)
			}
			return nil
		}
		if _, platform, ok := strings.Cut(line, wantsLauncher); ok {
			sh.answered.Store(true)
			if err := config.sendLauncher(progressWriter{sh.stdin, func() { watchdog.Reset(limit) }}, platform); err != nil {
				return err
			}
		}
	}
}

// readLine reads nothing past the end of the line.
func readLine(r io.Reader) (string, error) {
	var line []byte
	for b := make([]byte, 1); ; line = append(line, b[0]) {
		if _, err := io.ReadFull(r, b); err != nil || b[0] == '\n' {
			return string(line), err
		}
	}
}

func (config *agentConfig) sendLauncher(to io.Writer, platform string) error {
	ours := runtime.GOOS + "/" + runtime.GOARCH
	theirs := strings.NewReplacer(" ", "/", "x86_64", "amd64", "aarch64", "arm64").Replace(strings.ToLower(platform))
	if theirs != ours {
		return fmt.Errorf("--stage cannot copy a gompirun for %s to %q: install one there", ours, theirs)
	}
	self, err := ownExecutable()
	if err != nil {
		return err
	}
	f, err := os.Open(self)
	if err != nil {
		return err
	}
	defer f.Close()
	_, _ = io.Copy(to, f) // the script checks the size, and says what went wrong on its side
	return nil
}

// A progressWriter calls made after each write that succeeds.
type progressWriter struct {
	to   io.Writer
	made func()
}

func (p progressWriter) Write(b []byte) (int, error) {
	n, err := p.to.Write(b)
	if err == nil {
		p.made()
	}
	return n, err
}
