package cluster

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/reduce"
)

// marker is part of the data of ranks in a role, so it shows on the network unless the traffic is encrypted.
// Roles differ, since the sockets of a job whose link was cut go on sending after the job has ended.
func marker(role string) []byte {
	return []byte("these bytes are the data of a rank that runs " + role)
}

// playRank prints the rank, its host and a digest of its sums. In the role "forever" it then
// starts a child and goes on reducing; in "linger" it does neither, and never exits. For "survive",
// see that function.
func playRank(role string) error {
	if role == "linger" {
		time.Sleep(2 * timeout)
		return nil
	}
	ctx := context.Background()
	world, err := comm.Init(ctx, comm.Config{})
	if err != nil {
		return err
	}
	if role == "survive" {
		return survive(ctx, world)
	}
	if role == "slow" {
		return trainSlowly(ctx, world)
	}
	if role == "stripes" {
		return loseAStripe(ctx, world)
	}
	sum, err := digestSums(func(n int) ([]float32, error) {
		x := operand(world.Rank(), n)
		return x, collective.Allreduce(ctx, world, accel.Host(x), accel.Host(x), reduce.Sum)
	})
	if err != nil {
		return err
	}
	text := accel.Host(bytes.Repeat(marker(role), 100))
	if err := collective.Allreduce(ctx, world, text, text, reduce.BitOr); err != nil {
		return err
	}
	if role == "forever" {
		if err := exec.Command(must(os.Executable()), "rank", "linger").Start(); err != nil {
			return err
		}
	}
	fmt.Printf("%d %s %s\n", world.Rank(), must(os.Hostname()), sum)
	for end := time.Now().Add(2 * timeout); role == "forever" && time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		if err := collective.Allreduce(ctx, world, text, text, reduce.BitOr); err != nil {
			return err
		}
	}
	return world.Close()
}

// operand returns numbers of such different sizes that their sum depends on its order.
func operand(rank, n int) []float32 {
	random := rand.New(rand.NewPCG(uint64(rank), uint64(n)))
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(math.Ldexp(random.NormFloat64(), random.IntN(24)))
	}
	return x
}

// digestSums digests the sums of vectors from tiny to large.
func digestSums(sum func(n int) ([]float32, error)) (string, error) {
	h := sha256.New()
	for _, n := range []int{1, 5, 1000, 300_001} {
		x, err := sum(n)
		if err != nil {
			return "", err
		}
		h.Write(must(binary.Append(nil, binary.LittleEndian, x)))
	}
	return fmt.Sprintf("%x", h.Sum(nil)[:8]), nil
}

// rightDigest computes, in one process, the digest that a job must print.
func rightDigest(ranks int) string {
	return must(digestSums(func(n int) ([]float32, error) {
		var operands [][]float32
		for rank := range ranks {
			operands = append(operands, operand(rank, n))
		}
		sum := make([]float32, n)
		return sum, reduce.Apply(reduce.Sum, sum, operands...)
	}))
}
