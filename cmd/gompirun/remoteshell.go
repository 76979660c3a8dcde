package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"unicode"

	"github.com/gompirun/gompi/cmd/gompirun/internal/hostfile"
	"github.com/gompirun/gompi/internal/launch"
)

// sshOptions keep ssh from prompting, since it has no terminal.
var sshOptions = []string{"-T", "-x", "-o", "BatchMode=yes", "-o", "ConnectTimeout=30"}

// rshAlternatives matches the commands after the first in Open MPI's "ssh:rsh" or "ssh -x : rsh". A colon
// within an argument does not count.
var rshAlternatives = regexp.MustCompile(`^([^ :]+) *:.*| : .*`)

// reach fills in how to run a program on a host. A host of the allocation is reached through the
// scheduler, unless the user has asked for another way.
func (p *planner) reach(host *launch.Host, h hostfile.Host) (err error) {
	name, allocated := p.allocation.Lookup(h.Name)
	ownWay := p.rsh != nil || p.noScheduler || h.User != "" || h.Port != 0
	if p.here.is(h) && (ownWay || !allocated || !p.allocation.ShellHere) {
		return nil
	}
	if host.Command, err = p.rshCommand(h); err != nil {
		return err
	}
	host.Booting = allocated && p.allocation.Booting
	switch {
	case ownWay:
	case p.allocationErr != nil:
		p.warn(p.allocationErr.Error() + "; using ssh")
	case !allocated:
	case p.allocation.Shell != nil:
		shell := p.allocation.Shell(name)
		p.warn(shell.Warning)
		if shell.MayRefuse {
			host.Fallback = host.Command
		}
		host.Command, host.Unset, host.SecretVariable = shell.Command, shell.Unset, shell.SecretVariable
	case p.allocation.NoShell != "":
		p.warn(p.allocation.NoShell + ": using ssh, so the scheduler may not account for the ranks on other hosts")
	}
	return nil
}

// rshCommand returns the command that runs a program on h without the scheduler: that of --rsh, or
// the one that an MPI launcher would use, or ssh.
func (p *planner) rshCommand(h hostfile.Host) ([]string, error) {
	command := slices.Clone(p.rsh)
	if command == nil {
		rsh := rshAlternatives.ReplaceAllString(cmp.Or(p.mpiRSH, p.allocation.RSH, "ssh"), "$1")
		text := rsh + " " + cmp.Or(p.mpiRSHArgs, p.allocation.RSHArgs)
		var err error
		if command, err = splitCommand(text); err != nil {
			return nil, fmt.Errorf("the MPI launcher's remote shell is %q: %w", text, err)
		}
		if filepath.Base(command[0]) == "ssh" {
			command = append(command, sshOptions...) // ssh keeps the first value of an option
		}
	}
	if h.User != "" {
		command = append(command, "-l", h.User)
	}
	if h.Port != 0 {
		command = append(command, "-p", strconv.Itoa(h.Port))
	}
	return append(command, h.Name), nil
}

// splitCommand splits at spaces, except within single or double quotes. It expands nothing.
func splitCommand(text string) (words []string, err error) {
	var (
		word   []byte // nil between words
		quoted byte
	)
	for _, c := range []byte(text + " ") {
		switch {
		case quoted != 0 && c == quoted:
			quoted = 0
		case quoted == 0 && (c == '\'' || c == '"'):
			quoted, word = c, append([]byte{}, word...)
		case quoted != 0 || c > unicode.MaxASCII || !unicode.IsSpace(rune(c)):
			word = append(word, c)
		case word != nil:
			words, word = append(words, string(word)), nil
		}
	}
	switch {
	case quoted != 0:
		return nil, errors.New("a quote is not closed")
	case len(words) == 0:
		return nil, errors.New("want a command, such as \"ssh -p 2222\"")
	}
	return words, nil
}
