package bench

import (
	"context"
	"errors"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// A pool allocates operands with accel.AllocAsync on one stream, and frees them together. The
// zero pool has no stream and holds nothing.
type pool struct {
	stream *accel.Stream
	held   []accel.Buffer[byte]
}

// alloc returns an operand that blocking calls may use once the stream has been synchronised.
func (p *pool) alloc(size int) (offload.View, error) {
	b, err := accel.AllocAsync[byte](p.stream, size)
	if err != nil {
		return offload.View{}, err
	}
	p.held = append(p.held, b)
	return *opaque.Unwrap(&b), nil
}

// allocNow returns an operand that blocking calls may use at once.
func (p *pool) allocNow(d *accel.Device, size int) (v offload.View, err error) {
	p.stream, err = d.DefaultStream()
	if err != nil {
		return v, err
	}
	v, err = p.alloc(size)
	if err != nil {
		return v, err
	}
	return v, p.stream.Sync(context.Background())
}

// free queues freeing all operands, and does not wait.
func (p *pool) free() (err error) {
	for _, b := range p.held {
		err = errors.Join(err, accel.FreeAsync(p.stream, b))
	}
	p.held = p.held[:0]
	return err
}

// renewing frees the operands that the pool holds. It returns a loop that allocates new ones
// before every call and frees them after it. They take the place of those in args.
func (p *pool) renewing(ctx context.Context, lay layout, args call, loopOf func(call) loop) (loop, error) {
	alloc := allocator(p.alloc)
	once := func() (err error) {
		args.dst, args.src, err = lay(alloc)
		if err != nil {
			return err
		}
		if err := p.stream.Sync(ctx); err != nil {
			return err
		}
		if err := loopOf(args)(1); err != nil {
			return err
		}
		return p.free()
	}
	return func(calls int) (err error) {
		for ; calls > 0 && err == nil; calls-- {
			err = once()
		}
		return err
	}, p.free()
}
