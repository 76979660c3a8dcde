package shmem

import (
	"runtime"
	"sync"
	"testing"
)

func TestALeaseIsValidOnlyUnderItsNumber(t *testing.T) {
	var l Lease
	if l.Valid(0) || l.Acquire(0) || l.Valid(1) {
		t.Error("a lease that was never opened is valid")
	}
	previous := uint64(0)
	for _, number := range []uint64{1, 2, leaseRevoked, 1<<48 - 1} {
		l.Open(number)
		if !l.Valid(number) || l.Valid(previous) || l.Acquire(previous) || l.Valid(number+1) {
			t.Errorf("lease %d is valid under the wrong numbers", number)
		}
		if !l.Revoke() || l.Valid(number) || l.Acquire(number) {
			t.Errorf("lease %d has a reader, or outlived being revoked", number)
		}
		previous = number
	}
}

func TestRevokeRefusesNewReadersAndReportsThePresentOnes(t *testing.T) {
	const number, readers = 7, 3
	var l Lease
	l.Open(number)
	for range readers {
		if !l.Acquire(number) || !l.Valid(number) {
			t.Fatal("a lease that is being read is not valid")
		}
	}
	for left := readers; left > 0; left-- {
		if l.Revoke() || l.Valid(number) || l.Acquire(number) {
			t.Fatalf("with %d readers, a revoked lease is unread or valid", left)
		}
		l.Release()
	}
	if l.Valid(number) || !l.Revoke() {
		t.Error("without readers, a revoked lease is valid or still read")
	}
}

func TestTheOwnerKeepsItsMemoryWhileALeaseIsAcquired(t *testing.T) {
	var l Lease
	for number := uint64(1); number <= 100; number++ {
		lent := true
		l.Open(number)
		var readers sync.WaitGroup
		for range 3 {
			readers.Go(func() {
				for i := 0; i < 20 && l.Acquire(number); i++ {
					runtime.Gosched()
					if !lent {
						t.Errorf("the memory of lease %d was taken back during a read", number)
					}
					l.Release()
				}
			})
		}
		runtime.Gosched()
		for !l.Revoke() {
			runtime.Gosched()
		}
		lent = false
		readers.Wait()
	}
}
