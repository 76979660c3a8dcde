// Package prooftest holds the opt-in tests of the collectives: against other MPI libraries
// if GOMPI_TEST_PEERS is set, and on 64 processes if GOMPI_TEST_SCALE is.
package prooftest
