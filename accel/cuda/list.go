package cuda

import (
	"cmp"
	"fmt"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// A block folds one row of a table at a time. A row has at least minRowPackets, unless its vector ends first, since
// each costs a read of host memory. Long lists are cut into about rowsWanted rows, several for each resident block.
const minRowPackets, rowsWanted = 1024, 4096

func (s *kernelQueue) FoldList(k *fold.Kernel, pass fold.Pass, list *driver.List) error {
	if err := list.Check(k); err != nil {
		return fmt.Errorf("cuda: %w", err)
	}
	v := variantOf(k, pass)
	if err := checkFold(k, pass, list.Operands[:list.Dsts], list.Operands[list.Dsts:][:list.Srcs], 0); err != nil {
		return err
	}
	c := s.stream.call()
	t := s.stream.device.tables.take(s.stream, c, v, list)
	if t == nil {
		return c.end()
	}
	q := s.beginIn(c, v.hasGuard())
	c.fold.setTable(v, list, t)
	g := q.grid(0, 1)
	g.threads, g.limit = uint64(t.rows)*g.blockThreads, cmp.Or(g.limit, uint64(t.rows))
	q.startFold(q.function(v, manySources), g)
	s.stream.device.tables.give(s.stream, c, t)
	return s.end(q)
}

// setTable describes a built-in fold whose operands are in a table.
func (a *partsArgs) setTable(v variant, list *driver.List, t *table) {
	a.setVariant(v)
	a.sources, a.destinations = uint32(list.Srcs), uint32(list.Dsts)
	a.table, a.rows = t.addr(), uint64(t.rows)
}

// rowsOf returns the rows of a list's table, as kernels/src/fold.cuh lays them out, and their number.
func (v variant) rowsOf(list *driver.List) (words []uint64, rows int, err error) {
	dstSize, srcSize := v.dstSize*v.scale, v.srcSize*v.scale
	total := 0
	for _, count := range list.Counts {
		total += count
	}
	perPacket := max(packetBytes/max(dstSize, srcSize), 1)
	perRow := max(minRowPackets, total/perPacket/rowsWanted/minRowPackets*minRowPackets) * perPacket
	var dsts, srcs []driver.Addr
	for i, count := range list.Counts {
		firstDsts, firstSrcs := list.Vector(i)
		if !aligned(firstSrcs, 0, v.alignment(v.srcSize)) || !aligned(firstDsts, 0, v.alignment(v.dstSize)) {
			return nil, 0, fmt.Errorf("cuda: an operand of vector %d of a list is not aligned as its elements require", i)
		}
		for at := 0; at < count; at += perRow {
			dsts, srcs = advance(dsts, firstDsts, at*dstSize), advance(srcs, firstSrcs, at*srcSize)
			e := v.partOf(dsts, srcs, driver.Part{Count: min(perRow, count-at)}).extent
			words = append(words, e.head, e.packets, e.loose)
			for _, addr := range append(srcs, dsts...) {
				words = append(words, uint64(addr))
			}
			rows++
		}
	}
	return words, rows, nil
}
