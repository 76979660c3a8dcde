package meter

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/fault"
)

func TestBucketsIncludeTheirBounds(t *testing.T) {
	want := map[time.Duration]int{0: 0, 1: 0, math.MaxInt64: Bounds}
	for i := range Bounds {
		want[Bound(i)], want[Bound(i)+1] = i, i+1
	}
	for d, bucket := range want {
		if got := bucketOf(d); got != bucket {
			t.Errorf("%v is in bucket %d, want %d", d, got, bucket)
		}
	}
}

func sample() Reading {
	var m Meter
	m.Count(&Call{coll.Allreduce, "whole", "host", 8, 8, time.Microsecond, "shm"})
	m.Count(&Call{coll.Allreduce, "direct", "device", 100, 100, time.Hour, ""})
	m.Count(&Call{coll.Allreduce, "whole", "host", 16, 16, 2 * time.Microsecond, "shm"})
	m.Count(&Call{coll.Gather, "whole", "none", 4, 12, 0, "shm"})
	m.Failed(fault.Lost(1, 1, "has exited"))
	m.Failed(fault.GaveUp(1, context.DeadlineExceeded))
	m.Failed(errors.New("the tag is -3"))
	return m.Read()
}

func TestCounts(t *testing.T) {
	want := Reading{
		Counts:  Counts{OnHost: 2, OnDevice: 1, Errors: [...]int64{1, 0, 0, 0, 0, 1, 1}},
		Traffic: map[string]Traffic{"shm": {28, 36}},
		Calls: []Calls{
			{"allreduce", "whole", 24, 3 * time.Microsecond, [Bounds + 1]uint64{1, 1}},
			{"allreduce", "direct", 100, time.Hour, [Bounds + 1]uint64{Bounds: 1}},
			{"gather", "whole", 12, 0, [Bounds + 1]uint64{1}},
		},
	}
	got := sample()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if back, err := Decode(got.Encode()); err != nil || !reflect.DeepEqual(*back, want) {
		t.Errorf("decoded %+v, %v", back, err)
	}
}

func TestTrafficIsEncodedAsTheFirstReleaseHasIt(t *testing.T) {
	const released = `"SHM":{"Sent":1,"Received":2},"TCP":{"Sent":3,"Received":4}`
	r, err := Decode([]byte(`{"OnHost":5,` + released + `}`))
	if err != nil || !reflect.DeepEqual(r.Traffic, map[string]Traffic{"shm": {1, 2}, "tcp": {3, 4}}) {
		t.Fatalf("got %+v, %v", r, err)
	}
	if encoded := string(r.Encode()); !strings.Contains(encoded, released) {
		t.Errorf("encoded as %s", encoded)
	}
}

func TestBadReadings(t *testing.T) {
	many := Reading{Devices: make([]Device, maxDevices+1)}
	for i := range many.Devices {
		many.Devices[i].Name = fmt.Sprint("emu:", i)
	}
	for _, text := range []string{
		"", "[]", `{"OnHost":"1"}`, `{"TCP":7}`, `{"Calls":[{},{}]}`, string(many.Encode()),
		`{"Devices":[{"Name":"` + strings.Repeat("x", maxName+1) + `"}]}`,
	} {
		if r, err := Decode([]byte(text)); err == nil {
			t.Errorf("%.60q gave %+v", text, r)
		}
	}
}

func FuzzDecode(f *testing.F) {
	r := sample()
	f.Add(r.Encode())
	f.Add([]byte("{\"Devices\":[{\"Name\":\"\xff\"}],\"Errors\":[1,2,3,4,5,6,7,8]}"))
	f.Fuzz(func(t *testing.T, input []byte) {
		r, err := Decode(input)
		if err != nil {
			return
		}
		if again, err := Decode(r.Encode()); err != nil || !reflect.DeepEqual(again, r) {
			t.Errorf("%+v came back as %+v, %v", r, again, err)
		}
	})
}

// BenchmarkHook times what a communicator adds to a collective, clock reads included.
func BenchmarkHook(b *testing.B) {
	for _, state := range []string{"off", "on"} {
		b.Run(state, func(b *testing.B) {
			var m Meter
			b.ReportAllocs()
			if state == "on" {
				m.Start()
			}
			b.ResetTimer()
			for range b.N {
				if watch := m.Stopwatch(); watch != nil {
					began := watch.Start()
					m.Count(&Call{coll.Allreduce, "whole", "host", 16 << 10, 16 << 10, watch.Since(began), "shm"})
				}
			}
		})
	}
}
