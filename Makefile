GO ?= go
# Cases for `make compare`, such as: make compare CASES='shm,4,produce cuda'
CASES ?=
# Tests for `make test-cluster`, such as: make test-cluster TESTS=SameBits/srun
TESTS ?=
# The race detector needs a C compiler.
RACE := $(shell test "$$($(GO) env CGO_ENABLED)" = 1 && command -v "$$($(GO) env CC)" >/dev/null && echo yes)
CONCURRENT := ./accel/... ./collective/... ./comm/... ./internal/auth ./internal/bootstrap ./internal/match ./internal/mux ./internal/offload

.PHONY: build run test test-cluster generate compare

build:
	CGO_ENABLED=0 $(GO) build -o bin/ ./cmd/gompirun ./cmd/gompibench

run: build
	CGO_ENABLED=0 $(GO) build -o bin/ ./examples/kmeans
	bin/gompirun -n 4 bin/kmeans

test:
	CGO_ENABLED=0 $(GO) test ./...
ifdef RACE
	$(GO) test -race -short $(CONCURRENT)
endif

# Three hosts in namespaces, with real ssh, Slurm and MPI launchers. It needs root.
test-cluster: build
	CGO_ENABLED=0 $(GO) test -c -o bin/cluster.test ./internal/clustertest
	internal/clustertest/lab run bin/cluster.test -test.v -test.timeout 10m -test.run '$(TESTS)' -gompirun bin/gompirun

generate:
	$(GO) generate ./...

compare: build
	bench/peers/install
	bench/peers/compare $(CASES)
