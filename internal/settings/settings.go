// Package settings reads and checks gompi's settings. Its values are plain data.
package settings

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
)

// The values that settings take.
const (
	Auto = "auto"
	Off  = "off"

	SHM = "shm"
	TCP = "tcp"

	Host   = "host"
	Device = "device"

	Whole        = "whole"
	Sliced       = "sliced"
	Doubling     = "doubling"
	Direct       = "direct"
	Hierarchical = "hierarchical"
	Halving      = "halving"

	Gompirun = "gompirun"
	PMI      = "pmi"
	Slurm    = "slurm"
	OpenMPI  = "openmpi"
	Torchrun = "torchrun"
	Env      = "env"
	None     = "none"
)

// Transports lists the names of the transports.
var Transports = []string{SHM, TCP}

// Setting is one Config field and the environment variable behind it.
type Setting struct {
	field, variable string
	values          []string // the first is the default
}

// The settings.
var (
	Transport  = Setting{"Transport", "GOMPI_TRANSPORT", append([]string{Auto}, Transports...)}
	Offload    = Setting{"Offload", "GOMPI_OFFLOAD", []string{Auto, Host, Device}}
	PeerAccess = Setting{"PeerAccess", "GOMPI_PEER_ACCESS", []string{Auto, Off}}
	SIMD       = Setting{"SIMD", "GOMPI_SIMD", []string{Auto, "avx512", "avx2", None}}
	Algorithm  = Setting{"Algorithm", "GOMPI_ALGORITHM", []string{Auto, Whole, Sliced, Doubling, Halving, Direct, Hierarchical}}
	Log        = Setting{"Log", "GOMPI_LOG", []string{"warn", "info", "debug"}}
	Engine     = Setting{"Engine", "GOMPI_ENGINE", []string{Auto, Gompirun, PMI, Slurm, OpenMPI, Torchrun, Env, None}}
)

// Variable returns the name of the setting's environment variable.
func (s Setting) Variable() string { return s.variable }

// Resolve returns given, or where that is empty the variable, or else the default.
func (s Setting) Resolve(given string) (string, error) {
	source := "Config." + s.field
	if given == "" {
		given, source = os.Getenv(s.Variable()), s.Variable()
	}
	value := strings.ToLower(strings.TrimSpace(given))
	if value == "" {
		return s.values[0], nil
	}
	if !slices.Contains(s.values, value) {
		return "", fmt.Errorf("%s is %q: want one of %s", source, given, strings.Join(s.values, ", "))
	}
	return value, nil
}

// Logger returns a logger on standard error for a resolved value of Log.
func Logger(level string) *slog.Logger { return LoggerTo(os.Stderr, level) }

// LoggerTo is Logger for another output than standard error.
func LoggerTo(w io.Writer, level string) *slog.Logger {
	levels := map[string]slog.Level{"warn": slog.LevelWarn, "info": slog.LevelInfo, "debug": slog.LevelDebug}
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: levels[level]}))
}
