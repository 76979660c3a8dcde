// Package cluster runs one binary on three hosts under every launcher. It has only tests,
// which need the hosts that the script lab builds: run them with make test-cluster.
package cluster
