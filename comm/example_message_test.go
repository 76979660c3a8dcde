package comm_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/comm"
)

func ExampleSend() {
	ctx, world := join()
	defer world.Close()

	const tag = 7
	must(comm.Send(ctx, world, accel.Host([]byte("hello")), 0, tag))
	if world.Rank() == 0 {
		for from := range world.Size() {
			text := make([]byte, 5)
			_, err := comm.Recv(ctx, world, accel.Host(text), from, tag)
			must(err)
			fmt.Printf("%s from rank %d\n", text, from)
		}
	}
	// Output: hello from rank 0
}

func ExampleRecv() {
	ctx, world := join()
	defer world.Close()

	must(comm.Send(ctx, world, accel.Host([]int{2, 3, 5}), world.Rank(), 4))
	room := make([]int, 100)
	status, err := comm.Recv(ctx, world, accel.Host(room), comm.AnySource, comm.AnyTag)
	must(err)
	fmt.Printf("%+v %v\n", status, room[:status.Len])
	// Output: {Source:0 Tag:4 Len:3} [2 3 5]
}

func ExampleSendrecv() {
	ctx, world := join()
	defer world.Close()

	left, right := (world.Rank()+world.Size()-1)%world.Size(), (world.Rank()+1)%world.Size()
	in, out := make([]int, 1), []int{100 + world.Rank()}
	_, err := comm.Sendrecv(ctx, world, accel.Host(in), left, 0, accel.Host(out), right, 0)
	must(err)
	fmt.Println("from the left:", in[0])
	// Output: from the left: 100
}

func ExampleProbe() {
	ctx, world := join()
	defer world.Close()

	must(comm.Send(ctx, world, accel.Host([]byte("of any length")), world.Rank(), 0))
	status, err := comm.Probe[byte](ctx, world, comm.AnySource, comm.AnyTag)
	must(err)
	text := make([]byte, status.Len)
	_, err = comm.Recv(ctx, world, accel.Host(text), status.Source, status.Tag)
	must(err)
	fmt.Printf("%q\n", text)
	// Output: "of any length"
}

func ExampleTryProbe() {
	_, world := join()
	defer world.Close()

	const stop = 1
	_, told, err := comm.TryProbe[byte](world, comm.AnySource, stop)
	must(err)
	fmt.Println("told to stop:", told)
	// Output: told to stop: false
}

func ExampleStartSend() {
	ctx, world := join()
	defer world.Close()

	// Send would wait for the receive of so long a message.
	out, in := make([]float64, 1<<20), make([]float64, 1<<20)
	sending, err := comm.StartSend(world, accel.Host(out), world.Rank(), 0)
	must(err)
	status, err := comm.Recv(ctx, world, accel.Host(in), world.Rank(), 0)
	must(err)
	must(sending.Wait(ctx))
	fmt.Println(status.Len)
	// Output: 1048576
}

func ExampleStartRecv() {
	ctx, world := join()
	defer world.Close()

	in := make([]int, 1)
	receiving, err := comm.StartRecv(world, accel.Host(in), world.Rank(), 0)
	must(err)
	must(comm.Send(ctx, world, accel.Host([]int{42}), world.Rank(), 0))
	must(receiving.Wait(ctx))
	fmt.Println(in)
	// Output: [42]
}

func ExampleWaitAll() {
	ctx, world := join()
	defer world.Close()

	halo, edge := make([]float64, 2), []float64{0.5, 1.5}
	next, previous := (world.Rank()+1)%world.Size(), (world.Rank()+world.Size()-1)%world.Size()
	in, err := comm.StartRecv(world, accel.Host(halo), previous, 0)
	must(err)
	out, err := comm.StartSend(world, accel.Host(edge), next, 0)
	must(err)
	must(comm.WaitAll(ctx, in, out))
	fmt.Println(halo)
	// Output: [0.5 1.5]
}

// expectTag starts a receive of up to ten numbers that this rank sends itself.
func expectTag(world *comm.Comm, tag int) comm.Request {
	r, err := comm.StartRecv(world, accel.Host(make([]int, 10)), world.Rank(), tag)
	must(err)
	return r
}

func ExampleWaitAny() {
	ctx, world := join()
	defer world.Close()

	requests := []comm.Request{expectTag(world, 10), expectTag(world, 20)}
	for _, tag := range []int{20, 10} {
		must(comm.Send(ctx, world, accel.Host([]int{1}), world.Rank(), tag))
		i, status, err := comm.WaitAny(ctx, requests)
		must(err)
		fmt.Println("request", i, "has tag", status.Tag)
	}
	// Output:
	// request 1 has tag 20
	// request 0 has tag 10
}

func ExampleRequest_Wait() {
	ctx, world := join()
	defer world.Close()

	brief, cancel := context.WithTimeout(ctx, time.Millisecond)
	defer cancel()
	err := expectTag(world, 0).Wait(brief)
	fmt.Println("nothing came:", errors.Is(err, context.DeadlineExceeded))
	// Output: nothing came: true
}

func ExampleRequest_Done() {
	ctx, world := join()
	defer world.Close()

	tasks := make(chan int, 1)
	tasks <- 42
	reply := make([]int, 1)
	receiving, err := comm.StartRecv(world, accel.Host(reply), world.Rank(), 0)
	must(err)
	for {
		select {
		case task := <-tasks: // the receive stays posted
			fmt.Println("sending", task)
			must(comm.Send(ctx, world, accel.Host([]int{task}), world.Rank(), 0))
		case <-receiving.Done():
			must(receiving.Wait(ctx))
			fmt.Println("received", reply[0])
			return
		}
	}
	// Output:
	// sending 42
	// received 42
}

func ExampleRequest_Test() {
	ctx, world := join()
	defer world.Close()

	r := expectTag(world, 0)
	fmt.Println(r.Test())
	must(comm.Send(ctx, world, accel.Host([]int{1}), world.Rank(), 0))
	must(r.Wait(ctx))
	fmt.Println(r.Test())
	// Output:
	// false <nil>
	// true <nil>
}

func ExampleRequest_Status() {
	ctx, world := join()
	defer world.Close()

	r := expectTag(world, comm.AnyTag)
	must(comm.Send(ctx, world, accel.Host([]int{1, 2}), world.Rank(), 9))
	must(r.Wait(ctx))
	fmt.Printf("%+v\n", r.Status())
	// Output: {Source:0 Tag:9 Len:2}
}

// Each rank passes a buffer on round a ring, in the order of a stream's work.
func ExampleEnqueue() {
	ctx, world := join()
	defer world.Close()
	gpu, err := emu.Open(0) // or cuda.Open
	must(err)
	defer gpu.Close()
	stream, err := gpu.DefaultStream()
	must(err)

	left, right := (world.Rank()+world.Size()-1)%world.Size(), (world.Rank()+1)%world.Size()
	out, err := accel.Alloc[int32](gpu, 2)
	must(err)
	in := make([]int32, 2)
	must(accel.FillAsync(stream, out, 7))
	must(comm.Enqueue(stream, comm.SendOp(world, out, right, 0), comm.RecvOp(world, accel.Host(in), left, 0)))
	must(stream.Sync(ctx))
	fmt.Println(in)
	// Output: [7 7]
}
