package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// release is the last of CUDA 12, whose machine code every driver since 12.0 loads.
const release = "12.9"

// findCompiler returns the path of nvcc: the one on PATH if it is of the right release,
// or else one in the user's cache, which it installs if need be.
func findCompiler() (string, error) {
	if nvcc, err := exec.LookPath("nvcc"); err == nil && isRelease(nvcc) {
		return nvcc, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(cache, "gompi-nvcc")
	nvcc := filepath.Join(prefix, "bin", "nvcc")
	if isRelease(nvcc) {
		return nvcc, nil
	}
	log.Printf("installing nvcc %s from conda-forge into %s", release, prefix)
	install := exec.Command("micromamba", "create", "--quiet", "--yes", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge", "cuda-nvcc="+release)
	install.Stdout, install.Stderr = os.Stderr, os.Stderr
	if err := install.Run(); err != nil {
		return "", fmt.Errorf("nvcc %s is not on PATH, and installing it with micromamba failed: %w", release, err)
	}
	return nvcc, nil
}

func isRelease(nvcc string) bool {
	out, err := exec.Command(nvcc, "--version").Output()
	return err == nil && strings.Contains(string(out), "release "+release+",")
}
