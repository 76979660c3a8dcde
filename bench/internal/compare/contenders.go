package compare

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A contender is gompi in one form, or a peer with one method.
type contender struct {
	name string // the form, or the peer
	ours bool
	// command returns the command that times some cells in one launch.
	command func([]cell) command
}

func (c contender) takes(x cell) bool { return !c.ours || c.name == x.counted() || c.name == x.beside }

func (c contender) library() string {
	if c.ours {
		return "gompi"
	}
	return c.name
}

// contenders returns gompi's forms and then the peers, whose programs it builds in dir.
func (p *plan) contenders(ctx context.Context, dir string, warnings io.Writer) (found []contender, _ error) {
	if _, err := exec.LookPath(p.Gompibench); err != nil {
		return nil, err
	}
	for _, c := range slices.Concat(p.turns...) {
		for _, form := range []string{c.counted(), c.beside} {
			if form == "" || slices.ContainsFunc(found, func(c contender) bool { return c.name == form }) {
				continue
			}
			found = append(found, contender{form, true, func(cells []cell) command {
				return command{argv: slices.Concat([]string{p.Gompibench}, p.ours(form, cells), []string{"-format", "json"})}
			}})
		}
	}
	peers, err := p.presentPeers(warnings)
	if err != nil {
		return nil, err
	}
	for _, peer := range peers {
		program, err := p.build(ctx, peer.library, dir)
		if err != nil {
			return nil, fmt.Errorf("building %s.c for %s: %w", p.program, peer.name, err)
		}
		for _, method := range p.methods {
			name := peer.name
			if method != "" {
				name += " (" + method + ")"
			}
			found = append(found, contender{name, false, func(cells []cell) command {
				c := p.launcher(peer, program)
				c.argv, c.byWall = append(c.argv, p.theirs(method, cells)...), p.byWall
				return c
			}})
		}
	}
	return found, nil
}

func (o *Options) namesOwnMPI() bool {
	return o.MPICC != "" || o.MPIExec != "" || len(o.MPIExecArgs) > 0
}
func (o *Options) ownCompiler() string { return cmp.Or(o.MPICC, "mpicc") }
func (o *Options) ownLauncher() string { return cmp.Or(o.MPIExec, "mpiexec") }

// presentPeers returns the case's installed peers. It returns the user's own MPI if flags name that, or if none is installed.
func (p *plan) presentPeers(warnings io.Writer) (present []peer, _ error) {
	var missing []string
	for _, peer := range p.peers {
		chosen := p.Peers == nil || slices.ContainsFunc(p.Peers, func(name string) bool { return strings.EqualFold(name, peer.name) })
		if !chosen || p.namesOwnMPI() && peer.library != nccl {
			continue
		}
		if _, err := os.Stat(p.pathIn(peer.library, "lib")); err == nil {
			present = append(present, peer)
		} else {
			missing = append(missing, peer.name)
		}
	}
	notInstalled := fmt.Sprintf("not installed in %s: %s", p.Installed, strings.Join(missing, ", "))
	switch {
	case present != nil && missing != nil:
		fmt.Fprintf(warnings, "gompibench: %s: %s\n", p.text, notInstalled)
		return present, nil
	case present != nil:
		return present, nil
	case p.Peers != nil && missing == nil:
		return nil, fmt.Errorf("-peer names none of this case's peers, such as %s", p.peers[0].name)
	case p.onStream():
		return nil, fmt.Errorf("%s: run bench/peers/install-nccl, or set PEERS", notInstalled)
	case p.Peers != nil:
		return nil, fmt.Errorf("%s: run bench/peers/install, or set PEERS", notInstalled)
	}
	for _, program := range []string{p.ownCompiler(), p.ownLauncher()} {
		if _, err := exec.LookPath(program); err != nil {
			return nil, fmt.Errorf("%w: name your MPI with -mpicc and -mpiexec, or run bench/peers/install", err)
		}
	}
	own := peer{name: "MPI", library: ownMPI}
	if p.path == "tcp" {
		own.env = anyOverTCP
	}
	return []peer{own}, nil
}

// build compiles the case's program for a library unless dir has it already, and returns its path.
func (p *plan) build(ctx context.Context, l library, dir string) (string, error) {
	source, program := filepath.Join(dir, p.program+".c"), filepath.Join(dir, string(l)+"_"+p.program)
	if _, err := os.Stat(program); err == nil {
		return program, nil
	}
	text, err := fs.ReadFile(p.Sources, p.program+".c")
	if err != nil {
		return "", err
	}
	if err := os.WriteFile(source, text, 0o600); err != nil {
		return "", err
	}
	argv := []string{cmp.Or(os.Getenv("CC"), "gcc"), "-O2", source, "-o", program, "-ldl"}
	lib := p.pathIn(l, "lib")
	rpath := []string{"-Xlinker", "-rpath", "-Xlinker", lib} // -Wl would split a path at its commas
	switch l {
	case ownMPI:
		argv[0] = p.ownCompiler()
	case nccl:
		argv = slices.Concat(argv, rpath, []string{"-std=gnu17", "-pthread"})
	case intelMPI: // its package has no header, and it has MPICH's ABI
		argv = slices.Concat(argv, rpath, []string{"-I", p.pathIn(mpich, "include"), "-L", lib, "-lmpi"})
	case openMPI, mpich:
		argv = slices.Concat(argv, rpath, []string{"-I", p.pathIn(l, "include"), "-L", lib, "-lmpi"})
	}
	return program, command{argv: argv}.run(ctx, startLimit, func(string) bool { return false })
}
