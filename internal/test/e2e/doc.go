// Package e2e holds the opt-in tests of the collectives. GOMPI_TEST_PEERS enables the
// comparison with other MPI libraries, GOMPI_TEST_SCALE the tests on 64 processes, and
// GOMPI_TEST_TIMING the tests of how long things take.
package e2e
