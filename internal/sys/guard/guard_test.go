package guard

import (
	"sync"
	"sync/atomic"
	"testing"
)

func TestOnlyTheFirstCloseCounts(t *testing.T) {
	var g Guard
	if g.Closed() || !g.Close() || !g.Closed() || g.Close() || g.Acquire() {
		t.Error("a guard was closed twice, or acquired after Close")
	}
	g.Wait()
}

func TestNobodyUsesTheResourceAfterWait(t *testing.T) {
	for range 50 {
		var g Guard
		var freed atomic.Bool
		var started, users sync.WaitGroup
		for range 3 {
			started.Add(1)
			users.Go(func() {
				started.Done()
				for range 10_000 {
					if !g.Acquire() {
						return
					}
					if freed.Load() {
						t.Error("a reference outlived Wait")
					}
					g.Release()
				}
			})
		}
		started.Wait()
		g.Close()
		g.Wait()
		freed.Store(true)
		users.Wait()
	}
}

func TestCloseCancelsTasksAndWaitsForThem(t *testing.T) {
	tasks, ended := NewTasks(), false
	started := tasks.Go(func() {
		<-tasks.Context().Done()
		ended = true
	})
	tasks.Close()
	if !started || !ended || tasks.Go(func() { t.Error("a task ran after Close") }) {
		t.Errorf("the task started: %t, and ended: %t", started, ended)
	}
}
