// Package e2e holds the opt-in tests of the collectives: against other MPI libraries
// if GOMPI_TEST_PEERS is set, on 64 processes if GOMPI_TEST_SCALE is, and against the clock
// if GOMPI_TEST_TIMING is.
package e2e
