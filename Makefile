GO ?= go
# Flags and cases for `make compare`, such as: make compare CASES='-rounds 3 shm,4,produce cuda'
CASES ?=
# Flags and placements for `make compare-hosts`, such as: make compare-hosts HOSTS='-rate 1gbit aabb abcd'
HOSTS ?= -delay 1ms aabb
# Tests for `make test-cluster`, such as: make test-cluster TESTS=SameBits/srun
TESTS ?=
# The last release. `make test-release` checks that the working tree keeps what it offered.
RELEASE := 809f45fd6b00fa7f9e531a015a2f8b14459262b1

.PHONY: soak test-full test-gomlx test-opencl test-race test-release test-peers test-scale test-timing test-schedules test-numa api build run test test-cluster generate compare compare-hosts

build:
	CGO_ENABLED=0 $(GO) build -o bin/ ./cmd/gompirun ./cmd/gompibench

run: build
	CGO_ENABLED=0 $(GO) build -o bin/ ./examples/kmeans
	bin/gompirun -n 4 bin/kmeans

# Every test of these packages belongs to one of the targets below, and would only skip here.
OPT_IN := %/internal/test/cluster %/internal/test/e2e

# test takes a sample of each long sweep, unless it is run to check a GPU. test-full takes all. go vet is left to .ci/run.
test: SAMPLE := $(if $(filter 1,$(GOMPI_REQUIRE_GPU)),,-short)
# Half of a first run is compiling, which is quicker without DWARF and with fewer garbage collections. The flag is in
# GOFLAGS so that the programs which tests build share the compiled packages. A compiler gets one thread, so that it
# does not take the core of a test beside it. The tests that call t.Parallel mostly wait, so more run than there are cores.
test test-full:
	@CGO_ENABLED=0 GOFLAGS="$$($(GO) env GOFLAGS) -gcflags=all=-dwarf=false" $(GO) test -vet=off $(SAMPLE) -parallel 6 \
		-toolexec 'env GOGC=400 GOMAXPROCS=1' $(filter-out $(OPT_IN),$(or $(shell $(GO) list -e ./...),./...))

# It needs a C compiler. It is not part of test, since it builds everything again.
test-race:
	$(GO) test -vet=off -race -short ./...

# The example is a module of its own, whose test cache does not see changes to the launcher.
test-gomlx:
	CGO_ENABLED=0 $(GO) test -C examples/gomlx -vet=off -count 1 .

# Every operator, and the tests of ranks with devices, on the first OpenCL device. make test takes a sample. PoCL gets two devices.
test-opencl: export GOMPI_TEST_OPENCL = 1
test-opencl: export POCL_DEVICES ?= pthread pthread
test-opencl:
	CGO_ENABLED=0 $(GO) test -vet=off -count 1 -timeout 30m ./accel/opencl
	CGO_ENABLED=0 $(GO) test -vet=off -count 1 -timeout 30m -run '/(opencl|queued)' ./collective ./comm ./comm/grid ./kernels/expr ./metrics ./examples/...

# The API, flags, variables and examples of the release. It needs git's history.
test-release:
	CGO_ENABLED=0 $(GO) test -vet=off -count 1 -tags release ./internal/test/release -release $(RELEASE)

# Three hosts in namespaces, with real ssh, Slurm and MPI launchers. It needs root.
test-cluster: build
	CGO_ENABLED=0 $(GO) test -c -o bin/cluster.test ./internal/test/cluster
	internal/test/cluster/lab run bin/cluster.test -test.v -test.timeout 10m -test.run '$(TESTS)' -gompirun bin/gompirun

# A thousand jobs in which a rank is killed, cancelled, stopped, disconnected or has a stripe cut, and the simulation of Shrink with more faults.
soak:
	GOMPI_TEST_EXHAUSTIVE=1 $(GO) test -v -count 1 -timeout 30m -run TestAllInterleavings ./internal/job/control/agreement
	GOMPI_TEST_CHAOS=1000 $(GO) test -count 1 -timeout 30m -run TestChaos ./collective

# Every collective against Open MPI and MPICH.
test-peers:
	bench/peers/install
	GOMPI_TEST_PEERS=1 $(GO) test -count 1 -timeout 30m ./internal/test/e2e

# 64 processes, the memory that a rank needs, and the connections that a failure takes.
test-scale:
	GOMPI_TEST_SCALE=1 $(GO) test -v -count 1 -timeout 30m ./internal/test/e2e
	GOMPI_TEST_SCALE=1 $(GO) test -count 1 ./internal/job/control/... ./internal/communicator
	GOMPI_TEST_SCALE=1 $(GO) test -count 1 -timeout 30m -run TestStaging ./bench

# How soon failures are noticed, and what waiting and messages cost. It needs a quiet machine.
test-timing:
	GOMPI_TEST_TIMING=1 $(GO) test -v -count 1 -timeout 30m -run TestTime ./internal/test/e2e

# The checker on every root and placement, of which make test takes a sample.
test-schedules:
	GOMPI_TEST_EXHAUSTIVE=1 $(GO) test -timeout 60m ./internal/coll/algorithm

# Placement on four NUMA nodes, under QEMU. KERNEL names a Linux image to boot.
test-numa:
	internal/sys/numa/qemu $(KERNEL)

# Adds what has been newly exported to api.txt. Nothing released may leave it.
api:
	$(GO) test ./internal/test/layers -run TestTheAPIIsAsRecorded -record

generate:
	$(GO) generate ./...

compare: build
	bench/peers/install
	bin/gompibench compare $(CASES)

# gompi's algorithms and Open MPI, on hosts in namespaces with emulated links. It needs root.
compare-hosts: build
	bench/peers/install
	CGO_ENABLED=0 $(GO) build -o bin/hosts-compare ./bench/hosts/compare
	bin/hosts-compare $(HOSTS)
