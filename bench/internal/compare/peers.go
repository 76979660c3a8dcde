package compare

import (
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// A library is the name of a directory under Options.Installed, or ownMPI.
type library string

const (
	openMPI  library = "ompi"
	mpich    library = "mpich"
	intelMPI library = "impi"
	nccl     library = "nccl"
	ownMPI   library = "own"
)

// A peer is one library in one configuration.
type peer struct {
	name       string
	library    library
	flags, env string // of its launcher, with spaces between them
}

const (
	ob1     = "--mca pml ob1 --mca btl "
	ucc     = "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca coll_ucc_enable 1 --mca coll_ucc_priority 100"
	useCUDA = "--mca opal_cuda_support 1 "
	// The UCX PML uses no BTL, and one of them takes a second to start.
	uccOnHost = ucc + " --mca btl self"

	ucxInMemory = "UCX_TLS=self,sm"
	ucxOverTCP  = "UCX_TLS=self,tcp UCX_NET_DEVICES=lo"
	// Without these, MPICH and Intel MPI use shared memory between the ranks of one host, whatever their network is.
	mpichOverTCP = "MPIR_CVAR_NOLOCAL=1"
	intelOverTCP = "I_MPI_FABRICS=ofi I_MPI_COLL_INTRANODE=pt2pt I_MPI_OFI_PROVIDER=tcp FI_PROVIDER=tcp FI_TCP_IFACE=lo"
	// anyOverTCP keeps the user's own MPI on TCP, if it derives from one of the three.
	anyOverTCP = "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo " + ucxOverTCP + " " + mpichOverTCP + " " + intelOverTCP
)

var (
	openMPIInMemory  = peer{"Open MPI", openMPI, ob1 + "self,sm", ""}
	mpichInMemory    = peer{"MPICH", mpich, "", ucxInMemory}
	intelMPIInMemory = peer{"Intel MPI", intelMPI, "", "I_MPI_FABRICS=shm"}
	ncclOnOneGPU     = peer{"NCCL", nccl, "", "NCCL_MULTI_RANK_GPU_ENABLE=1 NCCL_SOCKET_IFNAME=lo"}
)

var peersByPath = map[string][]peer{
	"shm": {openMPIInMemory, {"Open MPI+UCC", openMPI, uccOnHost, ucxInMemory}, mpichInMemory, intelMPIInMemory},
	"tcp": {
		{"Open MPI", openMPI, ob1 + "self,tcp --mca btl_tcp_if_include lo", ""},
		{"Open MPI+UCC", openMPI, uccOnHost, ucxOverTCP},
		{"MPICH", mpich, "", ucxOverTCP + " " + mpichOverTCP},
		{"Intel MPI", intelMPI, "", intelOverTCP},
	},
	"cuda": {
		{"Open MPI", openMPI, useCUDA + ob1 + "self,sm", ""},
		{"Open MPI+IPC", openMPI, useCUDA + ob1 + "self,smcuda", ""},
		{"Open MPI+UCC", openMPI, useCUDA + ucc, ucxInMemory + ",cuda_copy,cuda_ipc"},
	},
	"stream": {ncclOnOneGPU},
	"graph":  {ncclOnOneGPU},
	// Shared memory alone spares a peer the search for networks. Two also run with their defaults.
	"startup": {openMPIInMemory, mpichInMemory, intelMPIInMemory, {"Open MPI+defaults", openMPI, "", ""}, {"MPICH+defaults", mpich, "", ""}},
}

func peerNames() (names []string) {
	for _, peers := range peersByPath {
		for _, p := range peers {
			names = append(names, p.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (o *Options) pathIn(l library, name string) string {
	return filepath.Join(o.Installed, string(l), name)
}

// launcher returns the command that runs a program on the case's ranks, without the program's arguments.
func (p *plan) launcher(of peer, program string) command {
	ranks, crowded := strconv.Itoa(p.ranks), p.ranks > runtime.NumCPU()
	argv := slices.Concat([]string{p.pathIn(of.library, "bin/mpiexec"), "-n", ranks}, strings.Fields(of.flags))
	env, prefix := strings.Fields(of.env), p.pathIn(of.library, "")
	switch of.library {
	case ownMPI:
		argv = slices.Concat([]string{p.ownLauncher()}, p.MPIExecArgs, []string{"-n", ranks})
	case openMPI:
		argv = append(argv, "--allow-run-as-root")
		// With these, a packed Open MPI runs wherever it has been unpacked.
		env = append(env, "OPAL_PREFIX="+prefix, "PRTE_PREFIX="+prefix, "PMIX_PREFIX="+prefix)
		if crowded {
			argv = append(argv, "--oversubscribe", "--mca", "mpi_yield_when_idle", "1")
		}
	case mpich:
		if !crowded {
			argv = append(argv, "-bind-to", "core")
		}
	case intelMPI:
		argv = append(argv, "-hosts", "localhost")
		env = append(env, "I_MPI_ROOT="+prefix, "I_MPI_HYDRA_BOOTSTRAP=fork", "FI_PROVIDER_PATH="+p.pathIn(intelMPI, "lib"))
	case nccl:
		// Its kernels wait for each other, so those of all ranks must fit on the GPU at once.
		if p.ranks > 2 {
			env = append(env, "NCCL_MAX_CTAS=32", "NCCL_NVLS_ENABLE=0")
		}
		return command{argv: []string{program, ranks}, env: env}
	}
	return command{argv: append(argv, program), env: env}
}
