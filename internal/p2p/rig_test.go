package p2p

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/job/topology"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/p2p/link/linktest"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/transport/shm"
	"github.com/gompirun/gompi/transport/tcp"
)

const (
	short = 1000
	// long needs the rendezvous, and two pieces if either buffer is on a device.
	long = pieceSize + 1000
	// linkCapacity is small enough that a piece takes several steps.
	linkCapacity = 400 << 10
	// largeJob is the size of a job whose ranks have the least credit.
	largeJob = 1024
	// hangLimit turns a wait that never ends into a failure.
	hangLimit = time.Minute
)

// content holds the bytes that the tests send, and blank those of a buffer that nobody has written.
var content, blank = randomBytes(1), randomBytes(2)

func randomBytes(seed byte) []byte {
	b := make([]byte, fold.BypassFrom+short)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b) // it never fails
	return b
}

var errTest = errors.New("the test has failed it")

// memory says where a buffer is.
type memory string

const (
	host    memory = "host"
	shared  memory = "shared" // host memory that neighbours can map
	device  memory = "device"
	managed memory = "managed" // device memory that cannot be exported
)

// placement says where the receiver is, as the sender sees it.
type placement string

const (
	remote    placement = "another host"
	neighbour placement = "a neighbour"
	self      placement = "itself"
)

// route is one way for a message to travel.
type route struct {
	where    placement
	src, dst memory
	size     int
}

func (r route) String() string {
	return fmt.Sprintf("%d bytes from %s to %s memory of %s", r.size, r.src, r.dst, r.where)
}

// routes has one of each way in which a message can proceed.
var routes = []route{
	{remote, host, host, short},
	{remote, host, host, long},
	{remote, device, device, short},
	{remote, device, device, long},
	{remote, host, device, long},
	{remote, device, host, long},
	{neighbour, shared, host, lendFrom},
	{neighbour, shared, host, long},
	{neighbour, device, device, short},
	{neighbour, managed, device, long},
	{self, device, host, short},
}

// options describes the job of a test.
type options struct {
	where    placement
	ranks    int  // that are opened; 2 by default
	size     int  // that the ranks believe the job to have; ranks by default
	capacity int  // of the fabric; linkCapacity by default
	rings    bool // the links are in shared memory, and not in the fabric
	wrap     func(*linktest.Fabric) link.Provider
}

// job is some ranks in one process, which share one emulated device. Unless a test says otherwise, rank 0
// sends in the context out, and the receiver receives in the context in.
type job struct {
	t          testing.TB
	fabric     *linktest.Fabric
	topologies []*topology.Topology
	endpoints  []*Endpoint
	device     *offload.Device // nil until a buffer needs it

	from, to *Endpoint
	out, in  *Context
	receiver int
}

func newPair(t testing.TB, where placement) *job { return newJob(t, options{where: where}) }

func newJob(t testing.TB, o options) *job {
	o.ranks = max(o.ranks, 2)
	if o.capacity == 0 {
		o.capacity = linkCapacity
	}
	j := &job{t: t, fabric: linktest.NewFabric(o.capacity), receiver: 1}
	j.topologies = topologies(t, o.ranks, o.where == neighbour || o.rings)
	var provider link.Provider = j.fabric
	switch {
	case o.rings:
		provider = *opaque.Unwrap(shm.New(shm.Options{}))
	case o.wrap != nil:
		provider = o.wrap(j.fabric)
	}
	for rank, top := range j.topologies {
		j.open(Config{
			Rank: rank, Size: max(o.size, o.ranks), Providers: []link.Provider{provider}, Neighbours: top, Segment: top.Segment,
			Access: func(i int) (link.Memory, link.Network) { return top.LinkMemory(i), nil },
		})
	}
	if o.where == self {
		j.receiver = 0
	}
	j.useContext(0)
	return j
}

func topologies(t testing.TB, ranks int, neighbours bool) []*topology.Topology {
	all, result := make([]int, ranks), make([]*topology.Topology, ranks)
	for rank := range all {
		all[rank] = rank
		result[rank] = &topology.Topology{Rank: rank, Size: ranks, Local: []int{rank}, Labels: all}
	}
	if neighbours {
		for rank, segment := range linktest.Segments(t, ranks) {
			result[rank].Local, result[rank].Labels, result[rank].Segment = all, make([]int, ranks), segment
		}
	}
	return result
}

func (j *job) open(cfg Config) *Endpoint {
	e, err := Open(cfg)
	check(j.t, err)
	e.Exporter = &exporter{j, cfg.Rank}
	j.endpoints = append(j.endpoints, e)
	j.t.Cleanup(func() {
		check(j.t, e.Close())
		e.Imports.Close()
	})
	return e
}

// close closes all ranks, so that no request owns a buffer or a stream. One may have to wait for another.
func (j *job) close() {
	var group sync.WaitGroup
	for _, e := range j.endpoints {
		group.Go(func() {
			if err := e.Close(); err != nil {
				j.t.Error(err)
			}
		})
	}
	group.Wait()
}

// useContext makes out and in the context with an identifier.
func (j *job) useContext(id uint64) {
	j.from, j.to = j.endpoints[0], j.endpoints[j.receiver]
	j.out, j.in = j.from.Context(id), j.to.Context(id)
}

// exporter recalls a rank's device memory directly from the other ranks' mappings.
type exporter struct {
	job  *job
	rank int
}

func (x *exporter) Export(v offload.View) (offload.Ref, bool) { return offload.Export(v, x) }

func (x *exporter) Recall(id uint64) (unmapped bool) {
	unmapped = true
	for _, e := range x.job.endpoints {
		unmapped = e.Imports.Drop(x.rank, id) && unmapped
	}
	return unmapped
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// openDevice returns an emulated device, which stays open until the test ends.
func openDevice(t testing.TB) *offload.Device {
	d, err := emu.Open(0)
	check(t, err)
	t.Cleanup(func() { _ = d.Close() }) // the test may have made it fail
	return offload.Default()
}

// buffer returns a copy of b in some memory. Shared memory is that of rank 0.
func (j *job) buffer(in memory, b []byte) offload.View {
	var v offload.View
	segment := j.topologies[0].Segment
	switch in {
	case host:
		return offload.BytesView(bytes.Clone(b))
	case shared:
		mapped, extent, err := segment.Alloc(len(b))
		check(j.t, err)
		v = offload.SharedView(mapped, len(b), offload.Shared{
			Segment: segment.ID(), Offset: extent.Offset, Size: extent.Size, Release: func() error { return segment.Free(mapped, extent) },
		})
	default:
		if j.device == nil {
			j.device = openDevice(j.t)
		}
		var err error
		v, err = j.device.Alloc(map[memory]driver.Kind{device: driver.DeviceMemory, managed: driver.ManagedMemory}[in], len(b))
		check(j.t, err)
	}
	j.t.Cleanup(func() {
		j.close()
		_ = offload.Free(v) // the test may have freed it
	})
	j.write(v, b)
	return v
}

// write fills v with the start of b.
func (j *job) write(v offload.View, b []byte) {
	check(j.t, offload.Copy(v, offload.BytesView(b[:v.Size()])))
}

// holds reports whether v holds the start of b.
func (j *job) holds(v offload.View, b []byte) bool {
	if !v.OnDevice() {
		return bytes.Equal(v.Bytes(), b[:v.Size()])
	}
	got := make([]byte, v.Size())
	check(j.t, offload.Copy(offload.BytesView(got), v))
	return bytes.Equal(got, b[:len(got)])
}

// source returns the start of content, and space returns host memory for a receive.
func source(size int) offload.View { return offload.BytesView(content[:size]) }
func space(size int) offload.View  { return offload.BytesView(make([]byte, size)) }

func send(c *Context, peer int, tag int64, v offload.View) *Request {
	r := &Request{Peer: peer, Tag: tag}
	c.Send(r, v)
	return r
}

func recv(c *Context, peer int, tag int64, v offload.View) *Request {
	r := &Request{Peer: peer, Tag: tag}
	c.Recv(r, v)
	return r
}

func (j *job) send(tag int64, v offload.View) *Request { return send(j.out, j.receiver, tag, v) }
func (j *job) recv(tag int64, v offload.View) *Request { return recv(j.in, 0, tag, v) }

// newTCPPair returns two ranks whose link is a socket on loopback.
func newTCPPair(t testing.TB) *job {
	j := &job{t: t, topologies: topologies(t, 2, false), receiver: 1}
	for rank, r := range linktest.TwoRanks(t, false) {
		j.open(Config{
			Rank: rank, Size: 2, Providers: []link.Provider{*opaque.Unwrap(tcp.New(tcp.Options{}))}, Neighbours: j.topologies[rank],
			Access: func(int) (link.Memory, link.Network) { return nil, r.Network },
		})
	}
	j.useContext(0)
	return j
}
