package collective

import (
	"context"
	"fmt"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/communicator"
	"github.com/gompirun/gompi/internal/communicator/govalue"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// BcastValue returns a copy of the root's v on every rank, the root included. The others' v is not used.
//
// It takes the values that [comm.SendValue] does, and the values of one call have at most 1 GiB together. If a rank cannot
// encode its value, or they are too large, the call fails on all ranks, and c still works. Ranks that differ in T break c
// with [comm.ErrMismatch], as in any collective.
func BcastValue[T any](ctx context.Context, c *comm.Comm, v T, root int) (result T, err error) {
	return one(moveValues(ctx, c, call.BcastValue, []T{v}, root))
}

// GatherValues returns the v of each rank on the root, and nil on the others. The rules of [BcastValue] hold.
func GatherValues[T any](ctx context.Context, c *comm.Comm, v T, root int) ([]T, error) {
	return moveValues(ctx, c, call.GatherValues, []T{v}, root)
}

// AllgatherValues returns the v of each rank. The rules of [BcastValue] hold.
func AllgatherValues[T any](ctx context.Context, c *comm.Comm, v T) ([]T, error) {
	return moveValues(ctx, c, call.AllgatherValues, []T{v}, 0)
}

// ScatterValues returns element r of the root's values on rank r. The others' values are not used. Unless the root has one
// for each rank, the call fails on all. The rules of [BcastValue] hold.
func ScatterValues[T any](ctx context.Context, c *comm.Comm, values []T, root int) (T, error) {
	return one(moveValues(ctx, c, call.ScatterValues, values, root))
}

func one[T any](values []T, err error) (v T, _ error) {
	if err != nil {
		return v, err
	}
	return values[0], nil
}

func moveValues[T any](ctx context.Context, c *comm.Comm, variant call.Variant, values []T, root int) ([]T, error) {
	inner := opaque.Unwrap(c)
	received, err := inner.MoveValues(ctx, communicator.ValueCall{
		Variant: variant, Root: root, Type: govalue.TypeOf[T](), Count: len(values),
		Encode: func(i int) ([]byte, error) { return govalue.Encode(&values[i], 0) },
	})
	if err != nil || received == nil {
		return nil, err
	}
	results := make([]T, len(received))
	for i, b := range received {
		if results[i], err = govalue.Decode[T](b, len(received) == 1); err != nil {
			if len(received) > 1 {
				err = fmt.Errorf("the value of rank %d: %w", i, err)
			}
			return nil, inner.CallError(variant.String(), err)
		}
	}
	return results, nil
}
