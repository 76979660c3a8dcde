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

// A client runs nothing but sh, whichever shell the user logs in to, and sh reads one of
// the scripts below. All that they know of the job is where our own executable is. Each is
// one compound command, and nothing more is sent until the host has answered, so no shell
// reads ahead into what follows.
//
// The answer is a line that contains one of these. Any before it are a login script's.
const (
	// greeting is followed by protocolVersion, and from the next line on by frames.
	greeting = "gompi-agent protocol "
	// protocolVersion covers the agent's arguments, the frames and messages.go.
	protocolVersion = "1"
	// wantsLauncher is followed by the output of uname -sm.
	wantsLauncher = "gompi-agent wanted for "
	lacksLauncher = "gompi-agent not found"

	maxLoginOutput = 1 << 20
)

// Both scripts begin with $self, $args, and for stagingScript $digest and $size.
const plainScript = `
	[ -f "$self" ] && [ -x "$self" ] || self=$(command -v gompirun) || { echo '` + lacksLauncher + `'; exit 127; }
	exec "$self" $args
`

const stagingScript = `
	dir=$(mktemp -d "${TMPDIR:-/tmp}/gompi-stage.XXXXXX") || exit
	trap 'rm -rf "$dir"' EXIT
	trap 'exit 1' HUP INT TERM PIPE
	if [ ! -x "$self" ] || [ "$({ sha256sum <"$self" || shasum -a 256 <"$self"; } 2>/dev/null)" != "$digest  -" ]; then
		self=$dir/gompirun
		echo "` + wantsLauncher + `$(uname -sm)"
		head -c $size >"$self" && [ $(wc -c <"$self") -eq $size ] && chmod u+x "$self" || exit
	fi
	"$self" $args "$dir"
	exit
`

func (k *agentConfig) script() string {
	body := plainScript
	if k.launcher.Digest != "" {
		body = stagingScript
	}
	quoted := "'" + strings.ReplaceAll(k.launcher.Path, "'", `'\''`) + "'"
	return fmt.Sprintf("{ self=%s args='%s %v' digest=%s size=%d%s}\n", quoted, agentFlag, k.timeout, k.launcher.Digest, k.launcherSize, body)
}

// startAgent returns once the agent behind c has greeted us. With viaShell it starts the agent first.
func (k *agentConfig) startAgent(c *remoteShell, viaShell bool) (err error) {
	limit := k.startTimeout
	watchdog := time.AfterFunc(limit, c.closePipes)
	defer func() {
		if !watchdog.Stop() {
			err = fmt.Errorf("no answer in %v", limit)
		}
	}()
	if viaShell {
		_, _ = io.WriteString(c.stdin, k.script()) // if this fails, so will the read
	}
	loginOutput := &io.LimitedReader{R: c, N: maxLoginOutput}
	for {
		line, err := readLine(loginOutput)
		switch {
		case loginOutput.N == 0:
			return errors.New("it prints without end in place of starting gompirun")
		case errors.Is(err, io.EOF):
			return io.ErrUnexpectedEOF
		case err != nil:
			return err
		case strings.HasSuffix(line, lacksLauncher):
			return fmt.Errorf("gompirun is neither at %q nor in PATH there: install it, or use --stage", k.launcher.Path)
		}
		if _, version, ok := strings.Cut(line, greeting); ok {
			c.answered.Store(true)
			if version != protocolVersion {
				return fmt.Errorf("its gompirun speaks protocol %q and this one %q: install the same release, or use --stage", version, protocolVersion)
			}
			return nil
		}
		if _, platform, ok := strings.Cut(line, wantsLauncher); ok {
			c.answered.Store(true)
			if err := k.sendLauncher(progressWriter{c.stdin, func() { watchdog.Reset(limit) }}, platform); err != nil {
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

func (k *agentConfig) sendLauncher(to io.Writer, platform string) error {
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

// progressWriter is a writer that calls made after each write that succeeds.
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
