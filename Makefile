GO ?= go
# Cases for `make compare`, such as: make compare CASES='shm,4,produce cuda'
CASES ?=
# The race detector needs a C compiler.
RACE := $(shell test "$$($(GO) env CGO_ENABLED)" = 1 && command -v "$$($(GO) env CC)" >/dev/null && echo yes)
CONCURRENT := ./accel/... ./collective/... ./comm/... ./internal/auth ./internal/bootstrap ./internal/match ./internal/offload

.PHONY: build run test generate compare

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

generate:
	$(GO) generate ./...

compare: build
	bench/peers/install
	bench/peers/compare $(CASES)
